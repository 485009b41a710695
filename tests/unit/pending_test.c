#include "echoprobe/engine/pending.h"

#include "suites.h"

static struct flights flights;

static void clear(void)
{
    flights_clear(&flights);
}

static nanos due_of(uint64_t number)
{
    return (nanos)number + 1;
}

static void add(int count)
{
    for (int i = 0; i < count; i++)
        ck_assert(flights_add(&flights, due_of(flights.count), 0));
}

static void assert_arrival(uint64_t number, enum arrival expected)
{
    struct flight copy = { 0 };
    ck_assert_int_eq(flights_note_arrival(&flights, number, &copy), expected);
    ck_assert_int_eq(copy.due, expected <= ARRIVAL_LATE ? due_of(number) : 0);
}

static void add_and_return(int count)
{
    for (int i = 0; i < count; i++) {
        add(1);
        assert_arrival(flights.count - 1, ARRIVAL_AWAITED);
    }
}

START_TEST(oldest_awaited_waits_for_a_gap_to_close)
{
    ck_assert_ptr_null(flights_oldest(&flights));
    add(3);
    assert_arrival(1, ARRIVAL_AWAITED);
    assert_arrival(1, ARRIVAL_REPEATED);
    ck_assert_uint_eq(flights_oldest(&flights)->number, 0);
    flights_expire_oldest(&flights);
    ck_assert_uint_eq(flights_oldest(&flights)->number, 2);
    assert_arrival(2, ARRIVAL_AWAITED);
    ck_assert_ptr_null(flights_oldest(&flights));
}
END_TEST

START_TEST(late_is_told_from_repeated_however_long_ago)
{
    add(1);
    flights_expire_oldest(&flights);
    add_and_return(100000);
    assert_arrival(1, ARRIVAL_REPEATED);
    assert_arrival(0, ARRIVAL_LATE);
    assert_arrival(0, ARRIVAL_REPEATED);
}
END_TEST

START_TEST(steady_traffic_and_steady_loss_do_not_grow)
{
    add_and_return(1);
    size_t capacity = flights.capacity;
    for (int i = 0; i < 20000; i++) {
        add(1);
        flights_expire_oldest(&flights);
        add_and_return(1);
    }
    ck_assert_uint_eq(flights.capacity, capacity);
    ck_assert_uint_le(flights.overdue_count, 4096);
    assert_arrival(1, ARRIVAL_FORGOTTEN);
    assert_arrival(flights.count - 2000, ARRIVAL_LATE);
    assert_arrival(flights.count - 2001, ARRIVAL_REPEATED);
}
END_TEST

static const int head_starts[] = { 0, 7, 16, 101 };

START_TEST(growing_keeps_the_awaited_and_invents_none)
{
    add_and_return(head_starts[_i]);
    add(200);
    for (uint64_t number = flights.count; number-- > 0;)
        assert_arrival(number,
                       number >= (uint64_t)head_starts[_i] ? ARRIVAL_AWAITED : ARRIVAL_REPEATED);
    ck_assert_uint_eq(flights.awaited, 0);
}
END_TEST

Suite *flights_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("flights", &tests);
    tcase_add_checked_fixture(tests, NULL, clear);
    tcase_add_test(tests, oldest_awaited_waits_for_a_gap_to_close);
    tcase_add_test(tests, late_is_told_from_repeated_however_long_ago);
    tcase_add_test(tests, steady_traffic_and_steady_loss_do_not_grow);
    add_table_test(tests, growing_keeps_the_awaited_and_invents_none, head_starts);
    return suite;
}
