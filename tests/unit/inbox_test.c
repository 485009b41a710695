#include "lib/loop/inbox.h"

#include "suites.h"

#include <poll.h>
#include <pthread.h>
#include <stdint.h>

enum { WRITERS = 3, RECORDS_EACH = 10000 };

/* Its size does not divide a page, and each part shows whether it is whole. */
struct record {
    uint64_t number; /* from 1 */
    uint64_t writer;
    uint64_t complement;
};

static struct inbox inbox;

static struct {
    uint64_t last_number[WRITERS];
    uint64_t total;
} received;

static void open_inbox(void)
{
    memset(&received, 0, sizeof received);
    ck_assert(inbox_open(&inbox, sizeof(struct record)));
}

static void close_inbox(void)
{
    inbox_close(&inbox);
}

static bool post(uint64_t writer, uint64_t number)
{
    return inbox_post(&inbox, &(struct record){ number, writer, ~number }, 1);
}

static void receive_in_order(void *context, const void *bytes)
{
    const struct record *record = bytes;
    /* One assertion, since Check writes to a file for each. */
    ck_assert(context == &received && record->writer < WRITERS &&
              record->complement == ~record->number &&
              record->number == received.last_number[record->writer] + 1);
    received.last_number[record->writer]++;
    received.total++;
}

static void read_all(void)
{
    while (inbox_read(&inbox, receive_in_order, &received))
        continue;
}

static uint64_t fill(void)
{
    uint64_t posted = 0;
    while (post(0, posted + 1))
        posted++;
    ck_assert_uint_gt(posted, 0);
    return posted;
}

static bool is_readable(int timeout_ms)
{
    return poll(&(struct pollfd){ .fd = inbox.read_end, .events = POLLIN }, 1, timeout_ms) == 1;
}

START_TEST(an_empty_inbox_does_not_block)
{
    ck_assert(!inbox_read(&inbox, receive_in_order, &received));
    ck_assert_uint_eq(received.total, 0);
}
END_TEST

START_TEST(a_full_pipe_refuses_the_record_and_loses_nothing)
{
    uint64_t posted = fill();
    read_all();
    ck_assert_uint_eq(received.total, posted);

    ck_assert(post(0, posted + 1));
    read_all();
    ck_assert_uint_eq(received.total, posted + 1);
}
END_TEST

START_TEST(one_read_takes_a_bounded_batch)
{
    uint64_t posted = fill();
    ck_assert(inbox_read(&inbox, receive_in_order, &received));
    ck_assert_uint_gt(received.total, 1);
    ck_assert_uint_lt(received.total, posted);
}
END_TEST

START_TEST(a_wake_rouses_the_reader_and_delivers_nothing)
{
    ck_assert(!is_readable(0));
    inbox_wake(&inbox);
    ck_assert(is_readable(0));
    read_all();
    ck_assert_uint_eq(received.total, 0);
    ck_assert(!is_readable(0));
}
END_TEST

START_TEST(wakes_between_records_hide_none)
{
    for (uint64_t number = 1; number <= 70; number++) {
        inbox_wake(&inbox);
        ck_assert(post(0, number));
    }
    read_all();
    ck_assert_uint_eq(received.total, 70);
}
END_TEST

START_TEST(waking_a_full_inbox_neither_blocks_nor_harms_it)
{
    uint64_t posted = fill();
    inbox_wake(&inbox);
    read_all();
    ck_assert_uint_eq(received.total, posted);
}
END_TEST

static void *post_all(void *writer)
{
    for (uint64_t number = 1; number <= RECORDS_EACH; number++)
        while (!post(*(uint64_t *)writer, number))
            poll(&(struct pollfd){ .fd = inbox.write_end, .events = POLLOUT }, 1, -1);
    return NULL;
}

START_TEST(records_of_several_writers_arrive_whole_and_in_order)
{
    pthread_t threads[WRITERS];
    uint64_t writers[WRITERS];
    for (unsigned i = 0; i < WRITERS; i++) {
        writers[i] = i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, post_all, &writers[i]), 0);
    }
    while (received.total < WRITERS * RECORDS_EACH && is_readable(-1))
        read_all();
    for (unsigned i = 0; i < WRITERS; i++) {
        pthread_join(threads[i], NULL);
        ck_assert_uint_eq(received.last_number[i], RECORDS_EACH);
    }
    ck_assert(!is_readable(0));
}
END_TEST

Suite *inbox_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("inbox", &tests);
    tcase_add_checked_fixture(tests, open_inbox, close_inbox);
    tcase_add_test(tests, an_empty_inbox_does_not_block);
    tcase_add_test(tests, a_full_pipe_refuses_the_record_and_loses_nothing);
    tcase_add_test(tests, one_read_takes_a_bounded_batch);
    tcase_add_test(tests, a_wake_rouses_the_reader_and_delivers_nothing);
    tcase_add_test(tests, wakes_between_records_hide_none);
    tcase_add_test(tests, waking_a_full_inbox_neither_blocks_nor_harms_it);
    tcase_add_test(tests, records_of_several_writers_arrive_whole_and_in_order);
    return suite;
}
