/* CK_RUN_SUITE=chooser runs one suite; CK_VERBOSITY=verbose names each test. */
#include "suites.h"

#include <stdlib.h>

/* Only a hang should reach it, even under a sanitizer on a busy machine. */
enum { TIMEOUT_SECONDS = 30 };

Suite *suite_of(const char *name, TCase **tests)
{
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_set_timeout(*tests, TIMEOUT_SECONDS);
    suite_add_tcase(suite, *tests);
    return suite;
}

int main(void)
{
    SRunner *runner = srunner_create(address_suite());
    srunner_add_suite(runner, chooser_suite());
    srunner_add_suite(runner, cgroup_suite());
    srunner_add_suite(runner, pending_suite());
    srunner_add_suite(runner, greeting_suite());
    srunner_add_suite(runner, group_suite());
    srunner_add_suite(runner, histogram_suite());
    srunner_add_suite(runner, plot_suite());
    srunner_add_suite(runner, inbox_suite());
    srunner_add_suite(runner, log_suite());
    srunner_add_suite(runner, networks_suite());
    srunner_add_suite(runner, proxy_header_suite());
    srunner_add_suite(runner, rate_table_suite());
    srunner_add_suite(runner, record_suite());
    srunner_add_suite(runner, settings_suite());
    srunner_add_suite(runner, settings_syntax_suite());
    srunner_add_suite(runner, error_suite());
    srunner_add_suite(runner, timers_suite());
    srunner_add_suite(runner, tls_session_suite());

    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
