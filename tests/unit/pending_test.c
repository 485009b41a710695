#include "echoprobe/engine/pending.h"

#include "suites.h"

static struct pending pending;

static void clear(void)
{
    pending_clear(&pending);
}

static nanos due_of(uint64_t number)
{
    return (nanos)number + 1;
}

static void add(int count)
{
    for (int i = 0; i < count; i++)
        ck_assert(pending_add(&pending, due_of(pending.count), 0));
}

static void assert_arrival(uint64_t number, enum arrival expected)
{
    struct pending_message copy = { 0 };
    ck_assert_int_eq(pending_note_arrival(&pending, number, &copy), expected);
    ck_assert_int_eq(copy.due, expected <= ARRIVAL_LATE ? due_of(number) : 0);
}

static void add_and_return(int count)
{
    for (int i = 0; i < count; i++) {
        add(1);
        assert_arrival(pending.count - 1, ARRIVAL_AWAITED);
    }
}

START_TEST(oldest_awaited_waits_for_a_gap_to_close)
{
    ck_assert_ptr_null(pending_oldest(&pending));
    add(3);
    assert_arrival(1, ARRIVAL_AWAITED);
    assert_arrival(1, ARRIVAL_REPEATED);
    ck_assert_uint_eq(pending_oldest(&pending)->number, 0);
    pending_expire_oldest(&pending);
    ck_assert_uint_eq(pending_oldest(&pending)->number, 2);
    assert_arrival(2, ARRIVAL_AWAITED);
    ck_assert_ptr_null(pending_oldest(&pending));
}
END_TEST

START_TEST(late_is_told_from_repeated_however_long_ago)
{
    add(1);
    pending_expire_oldest(&pending);
    add_and_return(100000);
    assert_arrival(1, ARRIVAL_REPEATED);
    assert_arrival(0, ARRIVAL_LATE);
    assert_arrival(0, ARRIVAL_REPEATED);
}
END_TEST

START_TEST(steady_traffic_and_steady_loss_do_not_grow)
{
    add_and_return(1);
    size_t capacity = pending.capacity;
    for (int i = 0; i < 20000; i++) {
        add(1);
        pending_expire_oldest(&pending);
        add_and_return(1);
    }
    ck_assert_uint_eq(pending.capacity, capacity);
    ck_assert_uint_le(pending.overdue_count, 4096);
    assert_arrival(1, ARRIVAL_FORGOTTEN);
    assert_arrival(pending.count - 2000, ARRIVAL_LATE);
    assert_arrival(pending.count - 2001, ARRIVAL_REPEATED);
}
END_TEST

static const int head_starts[] = { 0, 7, 16, 101 };

START_TEST(growing_keeps_the_awaited_and_invents_none)
{
    add_and_return(head_starts[_i]);
    add(200);
    for (uint64_t number = pending.count; number-- > 0;)
        assert_arrival(number,
                       number >= (uint64_t)head_starts[_i] ? ARRIVAL_AWAITED : ARRIVAL_REPEATED);
    ck_assert_uint_eq(pending.awaited, 0);
}
END_TEST

Suite *pending_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("pending", &tests);
    tcase_add_checked_fixture(tests, NULL, clear);
    tcase_add_test(tests, oldest_awaited_waits_for_a_gap_to_close);
    tcase_add_test(tests, late_is_told_from_repeated_however_long_ago);
    tcase_add_test(tests, steady_traffic_and_steady_loss_do_not_grow);
    add_table_test(tests, growing_keeps_the_awaited_and_invents_none, head_starts);
    return suite;
}
