#include "lib/base/networks.h"

#include "suites.h"

static const struct {
    const char *blocks[3];
    const char *address;
    bool is_inside;
} searches[] = {
    { { NULL }, "10.0.0.1", false },
    { { "10.0.0.0/23" }, "9.255.255.255", false },
    { { "10.0.0.0/23" }, "10.0.0.0", true },
    { { "10.0.0.0/23" }, "10.0.1.255", true },
    { { "10.0.0.0/23" }, "10.0.2.0", false },
    { { "10.1.0.0/16", "10.0.0.0/8", "10.2.0.1" }, "10.200.0.1", true },
    { { "10.0.0.0/24", "10.0.0.0/8" }, "10.200.0.1", true },
    { { "10.0.0.5", "10.0.0.3", "10.0.0.1" }, "10.0.0.1", true },
    { { "10.0.0.5", "10.0.0.3", "10.0.0.1" }, "10.0.0.4", false },
    { { "0.0.0.0/0" }, "::1", false },
    { { "::/0" }, "10.0.0.1", false },
    { { "::/0", "10.0.0.1" }, "10.0.0.1", true },
    { { "::ffff:10.0.0.0/104" }, "10.9.9.9", true },
    { { "2001:db8::/33" }, "2001:db8:7fff::1", true },
    { { "2001:db8::/33" }, "2001:db8:8000::", false },
};

START_TEST(a_set_holds_exactly_its_blocks)
{
    struct network blocks[COUNT_OF(searches[_i].blocks)];
    struct networks set = { .blocks = blocks };
    struct address address;
    for (; set.count < COUNT_OF(blocks) && searches[_i].blocks[set.count]; set.count++)
        ck_assert_int_eq(
            network_parse(&blocks[set.count], searches[_i].blocks[set.count], &address),
            NETWORK_GOOD);
    networks_index(&set);
    ck_assert(address_parse(&address, searches[_i].address));
    ck_assert_int_eq(networks_contain(&set, &address), searches[_i].is_inside);
}
END_TEST

static const char *const malformed[] = {
    "",
    "/8",
    "10.0.0.0/",
    "10.0.0.0/33",
    "10.0.0.0/-1",
    "10.0.0.0/8x",
    "10.0.0.0/4294967304",
    "10/8",
    "::/129",
    "fe80::1%lo",
    "localhost",
};

START_TEST(a_malformed_block_is_refused)
{
    struct network block;
    struct address base;
    ck_assert_int_eq(network_parse(&block, malformed[_i], &base), NETWORK_MALFORMED);
}
END_TEST

START_TEST(host_bits_are_reported_with_the_start_of_the_block)
{
    struct network block;
    struct address base;
    ck_assert_int_eq(network_parse(&block, "10.1.2.3/15", &base), NETWORK_HAS_HOST_BITS);
    char text[ADDRESS_TEXT_SIZE];
    ck_assert_str_eq(address_format_ip(text, &base), "10.0.0.0");
}
END_TEST

Suite *networks_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("networks", &tests);
    add_table_test(tests, a_set_holds_exactly_its_blocks, searches);
    add_table_test(tests, a_malformed_block_is_refused, malformed);
    tcase_add_test(tests, host_bits_are_reported_with_the_start_of_the_block);
    return suite;
}
