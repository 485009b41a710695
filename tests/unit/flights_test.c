#include "probe/flights.h"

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
        ck_assert(flights_add(&flights, due_of(flights.count)));
}

static void add_and_return(int count)
{
    for (int i = 0; i < count; i++) {
        add(1);
        flights_settle(&flights, flights.count - 1, FLIGHT_RETURNED);
    }
}

START_TEST(unsent_message_is_not_found)
{
    ck_assert_ptr_null(flights_find(&flights, 0));
    ck_assert(!flights_are_awaited(&flights));
    add(1);
    ck_assert_ptr_nonnull(flights_find(&flights, 0));
    ck_assert_ptr_null(flights_find(&flights, 1));
    ck_assert_ptr_null(flights_find(&flights, UINT64_MAX));
}
END_TEST

START_TEST(oldest_awaited_waits_for_a_gap_to_close)
{
    add(3);
    flights_settle(&flights, 1, FLIGHT_RETURNED);
    ck_assert_uint_eq(flights.oldest_awaited, 0);
    flights_settle(&flights, 0, FLIGHT_OVERDUE);
    ck_assert_uint_eq(flights.oldest_awaited, 2);
    ck_assert(flights_are_awaited(&flights));
    flights_settle(&flights, 2, FLIGHT_RETURNED);
    ck_assert(!flights_are_awaited(&flights));
}
END_TEST

START_TEST(history_tells_overdue_from_returned)
{
    add(1);
    flights_settle(&flights, 0, FLIGHT_OVERDUE);
    add_and_return(5);
    ck_assert_int_eq(flights_find(&flights, 0)->state, FLIGHT_OVERDUE);
    ck_assert_int_eq(flights_find(&flights, 1)->state, FLIGHT_RETURNED);
}
END_TEST

START_TEST(steady_traffic_forgets_instead_of_growing)
{
    add_and_return(1);
    size_t capacity = flights.capacity;
    add_and_return(1000);
    ck_assert_uint_eq(flights.capacity, capacity);
    ck_assert_ptr_null(flights_find(&flights, 0));
}
END_TEST

static const int head_starts[] = { 0, 7, 16, 101 };

START_TEST(growing_keeps_the_awaited_and_invents_none)
{
    add_and_return(head_starts[_i]);
    add(200);
    for (uint64_t number = 0; number < flights.count; number++) {
        const struct flight *flight = flights_find(&flights, number);
        bool is_awaited = number >= (uint64_t)head_starts[_i];
        ck_assert(flight || !is_awaited);
        if (flight) {
            ck_assert_int_eq(flight->due, due_of(number));
            ck_assert_int_eq(flight->state, is_awaited ? FLIGHT_AWAITED : FLIGHT_RETURNED);
        }
    }
}
END_TEST

Suite *flights_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("flights", &tests);
    tcase_add_checked_fixture(tests, NULL, clear);
    tcase_add_test(tests, unsent_message_is_not_found);
    tcase_add_test(tests, oldest_awaited_waits_for_a_gap_to_close);
    tcase_add_test(tests, history_tells_overdue_from_returned);
    tcase_add_test(tests, steady_traffic_forgets_instead_of_growing);
    add_table_test(tests, growing_keeps_the_awaited_and_invents_none, head_starts);
    return suite;
}
