/* What the settings mean: defaults, ranges, inheritance, overrides and printing. */
#include "echod/settings/keys.h"
#include "echod/settings/load.h"
#include "lib/base/log.h"
#include "scratch.h"
#include "settings_fixture.h"
#include "suites.h"

#include <unistd.h>

START_TEST(the_defaults_are_as_documented)
{
    const struct settings *settings = loaded("", NULL);
    ck_assert_int_eq(settings->boss_threads, 1);
    ck_assert_int_eq(settings->worker_threads, 0);
    ck_assert_int_eq(settings->max_connections, 0);
    ck_assert_int_eq(settings->log_level, LEVEL_INFO);
    ck_assert_int_eq(settings->shutdown_quiet_period, 2 * SECOND);
    ck_assert_int_eq(settings->shutdown_timeout, 15 * SECOND);

    ck_assert_uint_eq(settings->listener_count, 1);
    const struct listener_settings *listener = settings->listeners;
    ck_assert_int_eq(listener->port.ranges->first, 8007);
    ck_assert_str_eq(listener->address.text, "*");
    ck_assert_ptr_null(listener->name);
    ck_assert_int_eq(listener->backlog, 4096);
    ck_assert_int_eq(listener->idle_timeout, 0);
    ck_assert_int_eq(listener->tcp_keepalive, 0);
    ck_assert_int_eq(listener->handshake_timeout, 10 * SECOND);
    ck_assert(!listener->ssl);
    ck_assert_ptr_null(listener->tls.ssl_certificate);
    ck_assert_ptr_null(listener->tls.ssl_key);
}
END_TEST

START_TEST(only_the_default_file_may_be_missing)
{
    struct settings_source source = { .path = "missing.conf", .may_be_missing = true };
    ck_assert_int_eq(loaded_from(&source)->listeners->port.ranges->first, 8007);

    source.may_be_missing = false;
    const struct error *error = refused_from(&source);
    assert_contains(error->text, "missing.conf: ");
    assert_contains(error->text, "No such file");
}
END_TEST

START_TEST(a_directory_is_not_an_empty_file)
{
    const struct error *error =
        refused_from(&(struct settings_source){ .path = ".", .may_be_missing = true });
    assert_contains(error->text, "Is a directory");
}
END_TEST

static const struct {
    const char *key;
    long long min;
    long long max;
} ranges[] = {
    { "boss_threads", 1, 64 },         { "worker_threads", 0, 1024 },
    { "max_connections", 0, INT_MAX }, { "shutdown_quiet_period", 0, 86400 },
    { "shutdown_timeout", 0, 86400 },  { "port", 0, 65535 },
    { "backlog", 1, 65535 },           { "idle_timeout", 0, 31536000 },
    { "tcp_keepalive", 0, 32767 },     { "handshake_timeout", 0, 86400 },
};

static void assert_edge(int row, long long inside, long long outside)
{
    char text[64];
    snprintf(text, sizeof text, "%s = %lld;\n", ranges[row].key, inside);
    const char *effective = printed(loaded(text, NULL));
    assert_contains(effective, text);

    snprintf(text, sizeof text, "%s = %lld;\n", ranges[row].key, outside);
    const struct error *error = refused(text, NULL);
    char message[128];
    snprintf(message, sizeof message, "echod.conf:1: %s is %lld; use %lld to %lld", ranges[row].key,
             outside, ranges[row].min, ranges[row].max);
    assert_contains(error->text, message);
}

START_TEST(a_range_ends_exactly_at_its_bounds)
{
    assert_edge(_i, ranges[_i].min, ranges[_i].min - 1);
    assert_edge(_i, ranges[_i].max, ranges[_i].max + 1);
}
END_TEST

static const struct {
    const char *text;
    nanos span;
} times[] = {
    { "idle_timeout = 3;", 3 * SECOND },
    { "idle_timeout = 0.25;", 250 * MILLISECOND },
    { "idle_timeout = \"1.001\";", 1001 * MILLISECOND },
    { "idle_timeout = 0.000000001;", MICROSECOND }, /* 0 would mean never */
};

START_TEST(a_time_is_in_seconds_with_fractions)
{
    ck_assert_int_eq(loaded(times[_i].text, NULL)->listeners->idle_timeout, times[_i].span);
}
END_TEST

START_TEST(localhost_is_both_loopback_addresses)
{
    const struct hosts *hosts = &loaded("address = \"localhost\";", NULL)->listeners->address;
    char text[ADDRESS_TEXT_SIZE];
    ck_assert_uint_eq(hosts->count, 2);
    ck_assert_str_eq(address_format_ip(text, &hosts->addresses[0]), "127.0.0.1");
    ck_assert_str_eq(address_format_ip(text, &hosts->addresses[1]), "::1");
}
END_TEST

START_TEST(entries_inherit_the_top_level_wherever_it_is_written)
{
    const struct settings *settings =
        loaded("backlog = 5;\n"
               "listeners = ( { port = 1; backlog = 6; ssl = false; }, { port = 2; } );\n"
               "ssl = true;\n",
               NULL);
    ck_assert_uint_eq(settings->listener_count, 2);
    const struct listener_settings *listeners = settings->listeners;
    ck_assert_int_eq(listeners[0].port.ranges->first, 1);
    ck_assert_int_eq(listeners[0].backlog, 6);
    ck_assert(!listeners[0].ssl);
    ck_assert_int_eq(listeners[1].port.ranges->first, 2);
    ck_assert_int_eq(listeners[1].backlog, 5);
    ck_assert(listeners[1].ssl);
}
END_TEST

START_TEST(an_override_beats_the_file_and_earlier_overrides)
{
    const struct settings *settings =
        loaded("port = 1; worker_threads = 1;", OVERRIDES("worker_threads=2", "Worker-Threads=3",
                                                          "port=4", "address=::1", "name=a=b c"));
    ck_assert_int_eq(settings->listeners->port.ranges->first, 4);
    ck_assert_int_eq(settings->worker_threads, 3);
    ck_assert_str_eq(settings->listeners->address.text, "::1");
    ck_assert_str_eq(settings->listeners->name, "a=b c");
}
END_TEST

START_TEST(an_override_reaches_only_the_entries_without_their_own_value)
{
    const struct settings *settings =
        loaded("listeners = ( { port = 1; }, { } );", OVERRIDES("port=2"));
    ck_assert_int_eq(settings->listeners[0].port.ranges->first, 1);
    ck_assert_int_eq(settings->listeners[1].port.ranges->first, 2);
}
END_TEST

START_TEST(a_value_remembers_its_place)
{
    const struct listener_settings *listener =
        loaded("backlog = 5;\nlisteners = (\n{ port = 1; } );", OVERRIDES("ssl=true"))->listeners;
    char place[PLACE_SIZE];
    ck_assert_str_eq(settings_place(place, listener, "backlog"), "echod.conf:1");
    ck_assert_str_eq(settings_place(place, listener, "port"), "echod.conf:3");
    ck_assert_str_eq(settings_place(place, listener, "ssl"), "command line");
}
END_TEST

static void assert_path_is(const char *path, const char *relative)
{
    char here[PATH_MAX];
    ck_assert_ptr_nonnull(getcwd(here, sizeof here));
    char expected[2 * PATH_MAX];
    snprintf(expected, sizeof expected, "%s/%s", here, relative);
    ck_assert_str_eq(path, expected);
}

START_TEST(a_relative_path_starts_where_it_was_written)
{
    scratch_write("etc/echod.conf", "ssl = true; ssl_certificate = \"chain.pem\";");
    const struct settings *settings = loaded_from(&(struct settings_source){
        .path = "etc/echod.conf", .overrides = OVERRIDES("ssl_key=key.pem"), .override_count = 1 });
    assert_path_is(settings->listeners->tls.ssl_certificate, "etc/chain.pem");
    assert_path_is(settings->listeners->tls.ssl_key, "key.pem");
}
END_TEST

static const struct {
    const char *text;
    const char *override;
    const char *message;
} mistakes[] = {
    { "", "port=70000", "command line: port is 70000; use 0 to 65535" },
    { "", "port=18446744073709559623", "command line: port is 18446744073709559623" },
    { "", "port=", "command line: port is \"\"" },
    { "", "port", "write -o KEY=VALUE" },
    { "", "prot=7", "command line: unknown key prot; did you mean port?" },
    { "", "idle_timeout=nan", "command line: idle_timeout is \"nan\"" },
    { "", "ssl_certificate=a", "command line: ssl_certificate has no effect without ssl" },
    { "listeners = ( { port = 1; } );", "port=2", "command line: port has no effect" },
    { "ssl_certificate = \"a\";", NULL, "echod.conf:1: ssl_certificate has no effect without ssl" },
    { "ssl = true;\nssl_key = \"a\";", NULL, "echod.conf:2: ssl_key needs ssl_certificate" },
    { "listeners = ( { port = 1; },\n{ port = 1; address = \"127.0.0.1\"; } );", NULL,
      "echod.conf:2: two listeners have port 1" },
    { "listeners = ( { port = 1; name = \"a\"; },\n{ port = 2; name = \"a\"; } );", NULL,
      "echod.conf:2: two listeners have the name \"a\"" },
};

START_TEST(a_bad_override_or_a_contradiction_is_refused)
{
    const struct error *error = refused(mistakes[_i].text, OVERRIDES(mistakes[_i].override));
    assert_contains(error->text, mistakes[_i].message);
}
END_TEST

static const char *const distinct_pairs[] = {
    "listeners = ( { port = 0; }, { port = 0; } );",
    "listeners = ( { address = \"127.0.0.1\"; }, { address = \"::1\"; } );",
};

START_TEST(listeners_may_share_a_port_where_they_cannot_collide)
{
    ck_assert_uint_eq(loaded(distinct_pairs[_i], NULL)->listener_count, 2);
}
END_TEST

#define EVERY_PROCESS_KEY                                                                          \
    "boss_threads = 2; worker_threads = 3; max_connections = 2147483647; log_level = \"trace\";"   \
    "shutdown_quiet_period = 0.000001; shutdown_timeout = 86399.999999;"
#define EVERY_LISTENER_KEY                                                                         \
    "port = 7; address = \"::1\"; name = \"caf\xc3\xa9 \\\"#\\\\\"; backlog = 9;"                  \
    "idle_timeout = 31535999.000001; tcp_keepalive = 60; handshake_timeout = 0.5; ssl = true;"     \
    "ssl_certificate = \"a b\\n.pem\"; ssl_key = \"/\\xff.pem\";"

static const char *const printable[] = {
    "",
    EVERY_PROCESS_KEY EVERY_LISTENER_KEY,
    EVERY_PROCESS_KEY "backlog = 3; listeners = ( {" EVERY_LISTENER_KEY "}, { port = 8; } );",
};

static void assert_same_listener(const struct listener_settings *one,
                                 const struct listener_settings *other)
{
    ck_assert_int_eq(one->port.ranges->first, other->port.ranges->first);
    ck_assert_str_eq(one->address.text, other->address.text);
    ck_assert_pstr_eq(one->name, other->name);
    ck_assert_int_eq(one->backlog, other->backlog);
    ck_assert_int_eq(one->idle_timeout, other->idle_timeout);
    ck_assert_int_eq(one->tcp_keepalive, other->tcp_keepalive);
    ck_assert_int_eq(one->handshake_timeout, other->handshake_timeout);
    ck_assert_int_eq(one->ssl, other->ssl);
    ck_assert_pstr_eq(one->tls.ssl_certificate, other->tls.ssl_certificate);
    ck_assert_pstr_eq(one->tls.ssl_key, other->tls.ssl_key);
}

START_TEST(printed_settings_load_back_to_the_same_from_any_directory)
{
    const struct settings *first = loaded(printable[_i], NULL);
    scratch_write("elsewhere/echod.conf", printed(first));
    const struct settings *second =
        loaded_from(&(struct settings_source){ .path = "elsewhere/echod.conf" });

    ck_assert_int_eq(first->boss_threads, second->boss_threads);
    ck_assert_int_eq(first->worker_threads, second->worker_threads);
    ck_assert_int_eq(first->max_connections, second->max_connections);
    ck_assert_int_eq(first->log_level, second->log_level);
    ck_assert_int_eq(first->shutdown_quiet_period, second->shutdown_quiet_period);
    ck_assert_int_eq(first->shutdown_timeout, second->shutdown_timeout);
    ck_assert_uint_eq(first->listener_count, second->listener_count);
    for (size_t i = 0; i < first->listener_count; i++)
        assert_same_listener(&first->listeners[i], &second->listeners[i]);
}
END_TEST

START_TEST(keys_that_do_not_apply_are_not_printed)
{
    const char *text = printed(loaded("ssl = false; ssl_certificate = \"a\";", NULL));
    assert_contains(text, "ssl = false;");
    ck_assert_ptr_null(strstr(text, "ssl_certificate"));
}
END_TEST

Suite *settings_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("settings", &tests);
    settings_fixture_use(tests);
    tcase_add_test(tests, the_defaults_are_as_documented);
    tcase_add_test(tests, only_the_default_file_may_be_missing);
    tcase_add_test(tests, a_directory_is_not_an_empty_file);
    add_table_test(tests, a_range_ends_exactly_at_its_bounds, ranges);
    add_table_test(tests, a_time_is_in_seconds_with_fractions, times);
    tcase_add_test(tests, localhost_is_both_loopback_addresses);
    tcase_add_test(tests, entries_inherit_the_top_level_wherever_it_is_written);
    tcase_add_test(tests, an_override_beats_the_file_and_earlier_overrides);
    tcase_add_test(tests, an_override_reaches_only_the_entries_without_their_own_value);
    tcase_add_test(tests, a_value_remembers_its_place);
    tcase_add_test(tests, a_relative_path_starts_where_it_was_written);
    add_table_test(tests, a_bad_override_or_a_contradiction_is_refused, mistakes);
    add_table_test(tests, listeners_may_share_a_port_where_they_cannot_collide, distinct_pairs);
    add_table_test(tests, printed_settings_load_back_to_the_same_from_any_directory, printable);
    tcase_add_test(tests, keys_that_do_not_apply_are_not_printed);
    return suite;
}
