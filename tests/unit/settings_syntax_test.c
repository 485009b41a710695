/* Settings as people type them: read as they were meant, or refused with the way to write them. */
#include "echod/settings/load.h"
#include "echod/settings/syntax.h"
#include "lib/base/log.h"
#include "scratch.h"
#include "settings_fixture.h"
#include "suites.h"

#include <stdlib.h>

#define PORT "port = 7;\n"
#define SSL "ssl = true;\n"
#define WORKERS "worker_threads = 4;\n"
#define LEVEL "log_level = \"debug\";\n"

static const char *const variants[] = {
    PORT SSL WORKERS LEVEL,
    "\xef\xbb\xbf" PORT SSL WORKERS LEVEL,
    "port = 7;\r\nssl = true; # yes\r\nworker_threads = 4;\r\nlog_level = \"debug\";\r\n",
    "port = 7\nssl = true\nworker_threads = 4\nlog_level = \"debug\"\n",
    "port: 7\nssl: true\nworker_threads: 4\nlog_level: \"debug\"\n",
    PORT SSL WORKERS LEVEL "# no newline",
    PORT SSL WORKERS LEVEL "// no newline",
    PORT "/* port = 0700;\n@include \"x\" */" SSL "# caf\xc3\xa9 /* \"\n" WORKERS LEVEL,
    "port = \"7\";\n" SSL WORKERS LEVEL,
    "PORT = 7;\n" SSL WORKERS LEVEL,
    "\tport\xc2\xa0=7;" SSL WORKERS LEVEL,
    PORT "ssl = \"yes\";\n" WORKERS LEVEL,
    PORT "ssl = \"on\";\n" WORKERS LEVEL,
    PORT "ssl = 1;\n" WORKERS LEVEL,
    PORT "ssl = TRUE;\n" WORKERS LEVEL,
    PORT SSL "worker-threads = 4;\n" LEVEL,
    PORT SSL WORKERS "log_level = \"DEBUG\";\n",
};

START_TEST(a_variant_loads_as_the_clean_file)
{
    const struct settings *settings = loaded(variants[_i], NULL);
    ck_assert_int_eq(settings->listeners->port.ranges->first, 7);
    ck_assert(settings->listeners->ssl);
    ck_assert_int_eq(settings->worker_threads, 4);
    ck_assert_int_eq(settings->log_level, LEVEL_DEBUG);
}
END_TEST

static const char *const ways_to_say_no[] = { "ssl=false", "ssl=no", "ssl=OFF", "ssl=0" };

START_TEST(each_way_to_say_no_is_false)
{
    ck_assert(!loaded(SSL, OVERRIDES(ways_to_say_no[_i]))->listeners->ssl);
}
END_TEST

static const char *const empty_files[] = { "", "\n", "\xef\xbb\xbf", "# nothing" };

START_TEST(an_empty_file_gives_the_defaults)
{
    const char *defaults = printed(loaded_from(&(struct settings_source){ .path = "/dev/null" }));
    ck_assert_str_eq(printed(loaded(empty_files[_i], NULL)), defaults);
}
END_TEST

static const struct {
    const char *line;
    const char *shown;
    const char *remedy;
} slips[] = {
    { "ssl = yes", "ssl = yes", "ssl = \"yes\";" },
    { "address = 127.0.0.1", "address = 127.0.0.1", "address = \"127.0.0.1\";" },
    { "address = ::1;", "address = ::1", "address = \"::1\";" },
    { "port 8007", "port 8007", "port = 8007;" },
    { "[section]", "[section]", "no sections" },
    { "name = \xe2\x80\x9cmain\xe2\x80\x9d;", "\xe2\x80\x9cmain\xe2\x80\x9d", "straight" },
    { "name = 'main';", "'main'", "double quotes" },
    { "name = \"main;", "name = \"main;", "unclosed" },
    { "idle_timeout = 30s;", "30s", "no unit" },
    { "prot = 8007;", "unknown key prot", "did you mean port?" },
    { "worker_thread = 4;", "worker_thread;", "did you mean worker_threads?" },
    { "ssl_cert = \"a\";", "ssl_cert;", "did you mean ssl_certificate?" },
    { "listener = ();", "listener;", "did you mean listeners?" },
    { "port = 70000;", "port is 70000", "0 to 65535" },
    { "port = 4294975303;", "port is 4294975303", "0 to 65535" },
    { "port = 0x100001F47;", "port is 4294975303", "0 to 65535" },
    { "port = 18446744073709559623;", "18446744073709559623", "too large" },
    { "port = 0700;", "0700", "leading zero" },
    { "port = \"0700\";", "0700", "leading zero" },
    { "port = 80.5;", "port is 80.5", "whole number" },
    { "port = true;", "true", "whole number" },
    { "rate_limit = [7, 8];", "rate_limit", "one value" },
    { "ssl = 2;", "ssl is 2", "true or false" },
    { "log_level = \"loud\";", "loud", "\"debug\" or \"trace\"" },
    { "address = \"127.0.0.1:7\";", "127.0.0.1:7", "without a port" },
    { "name = \"a\\nb\";", "name is", "one line" },
    { "name = \"a\\x00b\";", "name =", "NUL" },
    { "/* port = 7;", "/* port = 7;", "unclosed" },
    { "@include \"other.conf\"", "other.conf", "@include is not supported" },
    { "backlog = 2;", "backlog", "twice" },
    { "BACKLOG = 2;", "backlog", "twice" },
    { "listeners = ();", "listeners", "one or more" },
    { "listeners = ( 7 );", "listener", "{ port = 8007; }" },
    { "listeners = ( { worker_threads = 2; } );", "worker_threads", "whole process" },
};

static void assert_slip_is_refused(int row, const char *line_end)
{
    char text[256];
    snprintf(text, sizeof text, "backlog = 1;%s# a comment%s%s%sboss_threads = 1;%s", line_end,
             line_end, slips[row].line, line_end, line_end);
    const struct error *error = refused(text, NULL);
    ck_assert_msg(error->count == 1, "more than one problem: %s", error->text);
    assert_contains(error->text, "echod.conf:3: ");
    assert_contains(error->text, slips[row].shown);
    assert_contains(error->text, slips[row].remedy);
}

START_TEST(a_slip_is_refused_with_its_place_and_remedy)
{
    assert_slip_is_refused(_i, "\n");
    assert_slip_is_refused(_i, "\r\n");
}
END_TEST

START_TEST(every_bad_value_is_reported_at_once)
{
    const struct error *error = refused("port = -1;\nprot = 7;\nssl = \"maybe\";\n", NULL);
    ck_assert_uint_eq(error->count, 3);
    assert_contains(error->text, "echod.conf:1: port");
    assert_contains(error->text, "echod.conf:2: unknown key");
    assert_contains(error->text, "echod.conf:3: ssl");
}
END_TEST

START_TEST(a_nul_byte_is_refused_with_its_line)
{
    static const char bytes[] = PORT "\0" SSL;
    scratch_write_bytes("nul.conf", bytes, sizeof bytes - 1);
    const struct error *error = refused_from(&(struct settings_source){ .path = "nul.conf" });
    assert_contains(error->text, "nul.conf:2: ");
    assert_contains(error->text, "NUL byte");
}
END_TEST

START_TEST(a_file_may_hold_one_mebibyte_and_no_more)
{
    enum { LIMIT = 1024 * 1024 };
    static char text[LIMIT + 2];
    memset(text, '\n', LIMIT);
    memcpy(text + LIMIT - strlen(PORT), PORT, sizeof PORT);
    ck_assert_int_eq(loaded(text, NULL)->listeners->port.ranges->first, 7);

    text[LIMIT] = '\n';
    const struct error *error = refused(text, NULL);
    assert_contains(error->text, "1 MiB");
}
END_TEST

/* libconfig 1.8 would make one byte of each of these, so the guard must not let it see them. */
START_TEST(escapes_that_libconfig_versions_disagree_on_stay_two_characters)
{
    const char *text = "close_on = \"\\a\\b\\v \\\\a\\t\";";
    ck_assert_str_eq(loaded(text, NULL)->listeners->faults.close_on, "\\a\\b\\v \\a\t");
    char *guarded = syntax_make_portable(&(struct document){ .text = text });
    ck_assert_str_eq(guarded, "close_on = \"\\\\a\\\\b\\\\v \\\\a\\t\";");
    free(guarded);
}
END_TEST

Suite *settings_syntax_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("settings_syntax", &tests);
    settings_fixture_use(tests);
    add_table_test(tests, a_variant_loads_as_the_clean_file, variants);
    add_table_test(tests, each_way_to_say_no_is_false, ways_to_say_no);
    add_table_test(tests, an_empty_file_gives_the_defaults, empty_files);
    add_table_test(tests, a_slip_is_refused_with_its_place_and_remedy, slips);
    tcase_add_test(tests, every_bad_value_is_reported_at_once);
    tcase_add_test(tests, a_nul_byte_is_refused_with_its_line);
    tcase_add_test(tests, a_file_may_hold_one_mebibyte_and_no_more);
    tcase_add_test(tests, escapes_that_libconfig_versions_disagree_on_stay_two_characters);
    return suite;
}
