#include "lib/base/address.h"

#include "suites.h"

#include <unistd.h>

static struct address parsed(const char *text)
{
    struct address address;
    ck_assert_msg(address_parse(&address, text), "%s was refused", text);
    return address;
}

static const struct {
    const char *text;
    const char *with_port;
    bool is_ipv4;
    bool is_wildcard;
} spellings[] = {
    { "127.0.0.1", "127.0.0.1:65535", true, false },
    { "0.0.0.0", "0.0.0.0:65535", true, true },
    { "::ffff:192.0.2.7", "192.0.2.7:65535", true, false },
    { "::", "[::]:65535", false, true },
    { "::1", "[::1]:65535", false, false },
    { "[::1]", "[::1]:65535", false, false },
    { "2001:DB8:0:0:0:0:0:1", "[2001:db8::1]:65535", false, false },
    { "fe80::1%lo", "[fe80::1%lo]:65535", false, false },
    { "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", "[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535",
      false, false },
};

START_TEST(an_address_is_read_and_printed)
{
    struct address address = parsed(spellings[_i].text);
    address.port = 65535;
    char text[ADDRESS_TEXT_SIZE];
    ck_assert_str_eq(address_format(text, &address), spellings[_i].with_port);
    ck_assert_int_eq(address_is_ipv4(&address), spellings[_i].is_ipv4);
    ck_assert_int_eq(address_is_wildcard(&address), spellings[_i].is_wildcard);
}
END_TEST

START_TEST(an_address_survives_the_trip_through_a_sockaddr)
{
    struct address address = parsed(spellings[_i].text);
    address.port = 8007;
    union socket_address native;
    socklen_t size = address_to_socket(&address, &native);
    ck_assert_uint_eq(size, spellings[_i].is_ipv4 ? sizeof native.ipv4 : sizeof native.ipv6);
    ck_assert_uint_eq(native.ipv4.sin_port, htons(8007));

    struct address back = address_from_socket(&native);
    ck_assert(address_same_ip(&back, &address));
    ck_assert_uint_eq(back.port, 8007);
}
END_TEST

static const char *const not_addresses[] = {
    "",
    "localhost",
    "127.1",
    "010.0.0.1",
    "256.0.0.1",
    "2130706433",
    "127.0.0.1:80",
    "127.0.0.1 ",
    "[::1]:80",
    "[::1",
    "[]",
    "1::2::3",
    "10.0.0.0/8",
    "fe80::1%",
    "fe80::1%no-such-link",
    "fe80::1%4294967297",
    "::1%lo",
};

START_TEST(anything_but_a_plain_numeric_address_is_refused)
{
    struct address address;
    ck_assert_msg(!address_parse(&address, not_addresses[_i]), "took %s", not_addresses[_i]);
}
END_TEST

static const struct {
    const char *one;
    const char *other;
    bool same;
} pairs[] = {
    { "192.0.2.7", "::ffff:192.0.2.7", true },
    { "192.0.2.7", "192.0.2.8", false },
    { "0.0.0.0", "::", false },
    { "fe80::1%1", "fe80::1%2", false },
};

START_TEST(addresses_compare_by_ip_and_scope_alone)
{
    struct address one = parsed(pairs[_i].one);
    struct address other = parsed(pairs[_i].other);
    other.port = 7;
    ck_assert_int_eq(address_same_ip(&one, &other), pairs[_i].same);
}
END_TEST

START_TEST(a_bound_socket_tells_its_address)
{
    struct address address = parsed("127.0.0.1");
    union socket_address native;
    socklen_t size = address_to_socket(&address, &native);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, &native.any, size), 0);

    struct address bound;
    ck_assert(address_of_socket(&bound, fd));
    char text[ADDRESS_TEXT_SIZE];
    ck_assert_str_eq(address_format_ip(text, &bound), "127.0.0.1");
    ck_assert_uint_ne(bound.port, 0);
    close(fd);
}
END_TEST

START_TEST(a_unix_socket_has_no_address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_ge(fd, 0);
    struct address address;
    ck_assert(!address_of_socket(&address, fd));
    close(fd);
}
END_TEST

Suite *address_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("address", &tests);
    add_table_test(tests, an_address_is_read_and_printed, spellings);
    add_table_test(tests, an_address_survives_the_trip_through_a_sockaddr, spellings);
    add_table_test(tests, anything_but_a_plain_numeric_address_is_refused, not_addresses);
    add_table_test(tests, addresses_compare_by_ip_and_scope_alone, pairs);
    tcase_add_test(tests, a_bound_socket_tells_its_address);
    tcase_add_test(tests, a_unix_socket_has_no_address);
    return suite;
}
