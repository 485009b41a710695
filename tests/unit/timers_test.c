#include "lib/loop/timers.h"

#include "suites.h"

enum { COUNT = 500 };

static struct timers timers;
static struct timer all[COUNT];
static nanos wanted[COUNT];
static nanos last_fired;

static void check_order(void *owner)
{
    nanos *due = owner;
    ck_assert_int_ne(*due, NEVER);
    ck_assert_int_ge(*due, last_fired);
    ck_assert_int_le(*due, clock_now());
    last_fired = *due;
    *due = NEVER;
}

START_TEST(timers_that_were_moved_and_cancelled_fire_once_in_order_and_never_early)
{
    struct event_base *base = event_base_new();
    ck_assert(timers_open(&timers, base));
    nanos start = clock_now();
    for (size_t step = 0; step < 10 * COUNT; step++) {
        size_t i = step < COUNT ? step : step * step * 31 % 499;
        all[i].fire = check_order;
        all[i].owner = &wanted[i];
        wanted[i] = step % 7 ? start + (nanos)(step * 7919 % 20000) * MICROSECOND : NEVER;
        timer_set(&timers, &all[i], wanted[i]);
    }
    while (timers.earliest) {
        timers_set_alarm(&timers);
        event_base_loop(base, EVLOOP_ONCE);
        ck_assert(timers.has_rung);
        timers_run(&timers, MILLISECOND);
    }
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_int_eq(wanted[i], NEVER);
    timers_close(&timers);
    event_base_free(base);
}
END_TEST

Suite *timers_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("timers", &tests);
    tcase_add_test(tests, timers_that_were_moved_and_cancelled_fire_once_in_order_and_never_early);
    return suite;
}
