#include "lib/proto/greeting.h"

#include "suites.h"

static char line[GREETING_MAX + 1];

static size_t give_text(void *text, enum greeting_field field, unsigned type,
                        char value[static GREETING_VALUE_SIZE])
{
    return (size_t)(stpcpy(value, text) - value);
}

static size_t render(const char *template, const char *value)
{
    struct greeting greeting = { .template = template };
    ck_assert(greeting_detect_json(&greeting));
    return greeting_render(&greeting, give_text, (void *)value, line);
}

static const struct {
    const char *template;
    const char *value;
    const char *line;
} renderings[] = {
    { "a {host}{SNI} b", "x", "a xx b\n" },
    { "{alpn}\r\n", "", "-\r\n" },
    { "{{host}} { } {", "x", "{host} { } {\n" },
    { "{\"a\":{worker}}", "1", "{\"a\":1}\n" },
    { "{sni}", "\r\n\x7f{host}", "\\x0d\\x0a\\x7f{host}\n" },
    { "{listener} {client_cert}", "\xc3\xa9", "\xc3\xa9 \\xc3\\xa9\n" },
    { "{listener}", "\xff", "\\xff\n" },
    { "{\"a\":\"{sni}\"}", "x\"y\\\t\xff", "{\"a\":\"x\\\"y\\\\\\u0009\\u00ff\"}\n" },
    { "[\"\\\"\", \"{listener}\"]\r\n", "\xc3\xa9\"", "[\"\\\"\", \"\xc3\xa9\\\"\"]\r\n" },
    { "name \"{sni}\"", "x\"\t", "name \"x\"\\x09\"\n" },
    { "[{sni}]", "x\"", "[x\"]\n" },
};

START_TEST(a_template_gives_one_line)
{
    char advice[GREETING_ADVICE_SIZE];
    ck_assert_ptr_null(greeting_check(renderings[_i].template, advice));
    line[render(renderings[_i].template, renderings[_i].value)] = '\0';
    ck_assert_str_eq(line, renderings[_i].line);
}
END_TEST

static const struct {
    const char *template;
    const char *advice;
} mistakes[] = {
    { "a {hots} b", "{hots} is no field" },
    { "{host", "{host is no field" },
    { "{proxy_tlv:100}", "{proxy_tlv:100} is no field" },
    { "{proxy_tlv:HH}", "{proxy_tlv:HH} is no field" },
    { "{env:}", "{env:} is no field" },
    { "{aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}", "{env:NAME}" },
    { "a\nb", "one line" },
    { "a\r", "one line" },
};

START_TEST(a_mistake_gets_advice)
{
    char advice[GREETING_ADVICE_SIZE];
    const char *said = greeting_check(mistakes[_i].template, advice);
    ck_assert_ptr_nonnull(said);
    assert_contains(said, mistakes[_i].advice);
}
END_TEST

START_TEST(the_longest_greeting_fits)
{
    char template[GREETING_TEMPLATE_MAX + 1];
    for (char *end = template; end + strlen("{sni}") < template + sizeof template;)
        end = stpcpy(end, "{sni}");
    char value[GREETING_VALUE_SIZE] = { 0 };
    memset(value, '\n', sizeof value - 1);
    size_t size = render(template, value);
    ck_assert_uint_le(size, GREETING_MAX);
    ck_assert_ptr_eq(memchr(line, '\n', size), line + size - 1);
}
END_TEST

Suite *greeting_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("greeting", &tests);
    add_table_test(tests, a_template_gives_one_line, renderings);
    add_table_test(tests, a_mistake_gets_advice, mistakes);
    tcase_add_test(tests, the_longest_greeting_fits);
    return suite;
}
