#include "echod/datagram/rate_table.h"

#include "suites.h"

#include <stdlib.h>

enum { LIMIT = 3, TRIES = 10, CROWD = 100000 };

static struct rate_table *table;

static void make_table(void)
{
    table = rate_table_new();
    ck_assert_ptr_nonnull(table);
}

static void free_table(void)
{
    free(table);
}

/* Each try comes from another port. */
static int allowed(uint32_t client, int tries, nanos now)
{
    struct address address = { .ip.s6_addr32 = { 1, 0, 0, client } };
    int count = 0;
    for (; address.port < tries; address.port++)
        count += rate_table_allows(table, 7, &address, LIMIT, now);
    return count;
}

START_TEST(each_address_gets_the_limit_in_each_second)
{
    ck_assert_int_eq(allowed(1, TRIES, SECOND), LIMIT);
    ck_assert_int_eq(allowed(2, TRIES, SECOND), LIMIT);
    ck_assert_int_eq(allowed(1, TRIES, 2 * SECOND - 1), 0);
    ck_assert_int_eq(allowed(1, TRIES, 2 * SECOND), LIMIT);
}
END_TEST

START_TEST(a_crowd_is_served_and_does_not_free_the_busiest)
{
    ck_assert_int_eq(allowed(0, TRIES, SECOND), LIMIT);
    int served = 0;
    for (uint32_t client = 1; client <= CROWD; client++)
        served += allowed(client, 1, SECOND);
    ck_assert_int_eq(served, CROWD);
    ck_assert_int_eq(allowed(0, TRIES, SECOND), 0);
}
END_TEST

Suite *rate_table_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("rate_table", &tests);
    tcase_add_checked_fixture(tests, make_table, free_table);
    tcase_add_test(tests, each_address_gets_the_limit_in_each_second);
    tcase_add_test(tests, a_crowd_is_served_and_does_not_free_the_busiest);
    return suite;
}
