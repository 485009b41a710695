#include "lib/base/log.h"

#include "suites.h"

#include <jansson.h>

static const char *as_text(const char *text)
{
    static struct line line;
    line.size = 0;
    line_add_text_fields(&line, FIELDS(field_text("k", text)));
    return line.bytes + strlen("k=");
}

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
    ck_assert_str_eq(as_text(quotings[_i].text), quotings[_i].value);
}
END_TEST

START_TEST(the_longest_text_that_fits_is_kept_whole)
{
    char text[FIELD_TEXT_MAX] = "";
    memset(text, 'a', sizeof text - 1);
    ck_assert_str_eq(as_text(text), text);
}
END_TEST

static const struct {
    char filler;
    const char *ending;
} cuts[] = { { 'a', "aa...\"" }, { '"', "\\\"...\"" }, { '\xff', "\\xff...\"" } };

START_TEST(a_long_text_is_cut_between_escapes_and_marked)
{
    char text[FIELD_TEXT_MAX + 1] = "";
    memset(text, cuts[_i].filler, sizeof text - 1);
    const char *value = as_text(text);
    size_t length = strlen(value);

    ck_assert_uint_gt(length, FIELD_TEXT_MAX / 2);
    ck_assert_int_eq(value[0], '"');
    ck_assert_str_eq(value + length - strlen(cuts[_i].ending), cuts[_i].ending);
}
END_TEST

static const char *const fillers[] = { "a", "\"", "\n", "\xff", "\xc3\xa9", "\xf0\x9f\x98\x80" };

START_TEST(json_stays_valid_however_much_is_cut)
{
    char text[4 * FIELD_LONG_TEXT_MAX + 1];
    for (char *end = text; end < text + sizeof text - 1;)
        end = stpcpy(end, fillers[_i]);
    struct line line = { 0 };
    line_printf(&line, "{");
    for (int i = 0; i < 10; i++)
        line_add_json_members(&line, FIELDS(field_number("n", 7), field_long_text("k", text)));
    line_printf(&line, "}");

    json_t *parsed = json_loads(line.bytes, 0, NULL);
    ck_assert_int_eq(json_integer_value(json_object_get(parsed, "n")), 7);
    assert_contains(json_string_value(json_object_get(parsed, "k")), "...");
    json_decref(parsed);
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
    add_table_test(tests, json_stays_valid_however_much_is_cut, fillers);
    return suite;
}
