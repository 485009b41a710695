#include "lib/base/error.h"

#include "suites.h"

START_TEST(a_repeated_line_counts_once_and_the_end_of_another_is_no_repeat)
{
    struct error error = { 0 };
    for (int i = 0; i < 3; i++) {
        fail(&error, "a b");
        fail(&error, "b");
    }
    ck_assert_str_eq(error.text, "a b\nb\n");
    ck_assert_uint_eq(error.count, 2);
}
END_TEST

START_TEST(no_text_overruns_the_buffer)
{
    struct error error = { 0 };
    fail(&error, "a path: more problems follow; mend these first");
    for (int i = 0; i < 2000; i++)
        fail(&error, "%*d", 8 + 101 * _i, i);
    ck_assert_uint_lt(error.length, sizeof error.text);
    ck_assert_uint_eq(strlen(error.text), error.length);
    ck_assert_pstr_eq(strstr(error.text, "\nmore"), "\nmore problems follow; mend these first\n");
}
END_TEST

Suite *error_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("error", &tests);
    tcase_add_test(tests, a_repeated_line_counts_once_and_the_end_of_another_is_no_repeat);
    tcase_add_loop_test(tests, no_text_overruns_the_buffer, 0, 11);
    return suite;
}
