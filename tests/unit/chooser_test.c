#include "lib/loop/chooser.h"

#include "suites.h"

#include <pthread.h>

static const unsigned counts[] = { 1, 2, 3, 4, 6, 7, 8, 1000, 1024 };

START_TEST(rotates_strictly_from_the_first_worker)
{
    struct chooser chooser;
    chooser_init(&chooser, counts[_i]);
    for (unsigned round = 0; round < 3; round++)
        for (unsigned worker = 0; worker < counts[_i]; worker++)
            ck_assert_uint_eq(chooser_next(&chooser), worker);
}
END_TEST

START_TEST(masks_only_for_a_power_of_two)
{
    struct chooser chooser;
    chooser_init(&chooser, counts[_i]);
    ck_assert_int_eq(chooser.is_power_of_two, __builtin_popcount(counts[_i]) == 1);
}
END_TEST

static const struct {
    unsigned count;
    unsigned bits;
} boundaries[] = { { 3, 31 }, { 3, 32 }, { 4, 31 }, { 4, 32 } };

START_TEST(rotation_holds_where_a_32_bit_counter_would_wrap)
{
    unsigned count = boundaries[_i].count;
    struct chooser chooser;
    chooser_init(&chooser, count);
    chooser.position = (UINT64_C(1) << boundaries[_i].bits) - 10;

    unsigned first = chooser_next(&chooser);
    for (unsigned step = 1; step < 20; step++)
        ck_assert_uint_eq(chooser_next(&chooser), (first + step) % count);
}
END_TEST

enum { BOSSES = 4, MOST_WORKERS = 4, TURNS_EACH = 120000 };

struct boss {
    pthread_t thread;
    pthread_barrier_t *start;
    struct chooser *chooser;
    unsigned tally[MOST_WORKERS];
};

static void *take_turns(void *context)
{
    struct boss *boss = context;
    pthread_barrier_wait(boss->start);
    for (unsigned turn = 0; turn < TURNS_EACH; turn++)
        boss->tally[chooser_next(boss->chooser)]++;
    return NULL;
}

START_TEST(threads_that_share_a_chooser_spread_exactly)
{
    unsigned workers = (unsigned)_i;
    struct chooser chooser;
    chooser_init(&chooser, workers);
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, BOSSES);

    struct boss bosses[BOSSES];
    for (unsigned i = 0; i < BOSSES; i++) {
        bosses[i] = (struct boss){ .start = &start, .chooser = &chooser };
        ck_assert_int_eq(pthread_create(&bosses[i].thread, NULL, take_turns, &bosses[i]), 0);
    }
    for (unsigned i = 0; i < BOSSES; i++)
        pthread_join(bosses[i].thread, NULL);
    pthread_barrier_destroy(&start);

    for (unsigned worker = 0; worker < workers; worker++) {
        unsigned total = 0;
        for (unsigned i = 0; i < BOSSES; i++)
            total += bosses[i].tally[worker];
        ck_assert_uint_eq(total, BOSSES * TURNS_EACH / workers);
    }
}
END_TEST

Suite *chooser_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("chooser", &tests);
    add_table_test(tests, rotates_strictly_from_the_first_worker, counts);
    add_table_test(tests, masks_only_for_a_power_of_two, counts);
    add_table_test(tests, rotation_holds_where_a_32_bit_counter_would_wrap, boundaries);
    tcase_add_loop_test(tests, threads_that_share_a_chooser_spread_exactly, 3, MOST_WORKERS + 1);
    return suite;
}
