#include "base/log.h"

#include "suites.h"

static const struct {
    const char *text;
    const char *value;
} quotings[] = {
    { "tcp-8007", "tcp-8007" },
    { "[::1]:8007", "[::1]:8007" },
    { "100%s", "100%s" },
    { "", "\"\"" },
    { "two words", "\"two words\"" },
    { "key=value", "\"key=value\"" },
    { "a\"b", "\"a\\\"b\"" },
    { "a\\b", "\"a\\\\b\"" },
    { "one\r\ntwo", "\"one\\x0d\\x0atwo\"" },
    { "\033[2J\177", "\"\\x1b[2J\\x7f\"" },
    { "caf\xc3\xa9", "\"caf\\xc3\\xa9\"" },
};

START_TEST(any_text_becomes_one_printable_value)
{
    char value[LOG_VALUE_SIZE];
    ck_assert_str_eq(log_quote(value, quotings[_i].text), quotings[_i].value);
}
END_TEST

START_TEST(the_longest_text_that_fits_is_kept_whole)
{
    char text[LOG_VALUE_SIZE] = "";
    memset(text, 'a', sizeof text - 1);
    char value[LOG_VALUE_SIZE];
    ck_assert_str_eq(log_quote(value, text), text);
}
END_TEST

static const struct {
    char filler;
    const char *ending;
} cuts[] = { { 'a', "aa...\"" }, { '"', "\\\"...\"" }, { '\xff', "\\xff...\"" } };

START_TEST(a_long_text_is_cut_between_escapes_and_marked)
{
    char text[LOG_VALUE_SIZE + 1] = "";
    memset(text, cuts[_i].filler, sizeof text - 1);
    char value[LOG_VALUE_SIZE];
    size_t length = strlen(log_quote(value, text));

    ck_assert_uint_gt(length, LOG_VALUE_SIZE / 2);
    ck_assert_int_eq(value[0], '"');
    ck_assert_str_eq(value + length - strlen(cuts[_i].ending), cuts[_i].ending);
}
END_TEST

START_TEST(a_limit_lets_one_burst_through_in_each_window)
{
    struct log_limit limit = { 0 };
    for (unsigned line = 0; line < 5; line++)
        ck_assert_int_eq(log_limit_allows(&limit, 3), line < 3);
    ck_assert_uint_eq(limit.suppressed, 2);

    limit.window_end = clock_now();
    ck_assert(log_limit_allows(&limit, 3));
}
END_TEST

Suite *log_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("log", &tests);
    add_table_test(tests, any_text_becomes_one_printable_value, quotings);
    tcase_add_test(tests, the_longest_text_that_fits_is_kept_whole);
    add_table_test(tests, a_long_text_is_cut_between_escapes_and_marked, cuts);
    tcase_add_test(tests, a_limit_lets_one_burst_through_in_each_window);
    return suite;
}
