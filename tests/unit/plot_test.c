#include "echoprobe/report/plot.h"

#include "suites.h"

#include <stdlib.h>

#define DAY (86400 * SECOND)

static size_t count_in(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static char *draw(struct timeline *timeline, nanos ended_at)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    plot_write(file, &(struct plot){ (char *[]){ (char[]){ "echoprobe" }, NULL }, "beside", NULL,
                                     &(struct problem){ 0 }, timeline, ended_at });
    fclose(file);
    return text;
}

static struct timeline *steady_week(void)
{
    struct timeline *timeline = timeline_new(0, SECOND);
    for (nanos at = 0; at < 7 * DAY; at += SECOND) {
        timeline_add_time(timeline, SERIES_MESSAGES, at, 2 * MILLISECOND + at % 997);
        timeline_add_time(timeline, SERIES_BESIDE, at, 5 * MILLISECOND);
        timeline_add_bytes(timeline, at, 64);
        if (at == 60 * SECOND) {
            timeline_add_time(timeline, SERIES_MESSAGES, at, 3 * SECOND);
            timeline_add_outage(timeline, (struct timed_outage){ at, MILLISECOND, true });
        }
    }
    return timeline;
}

START_TEST(week_keeps_one_early_spike_and_one_short_outage)
{
    struct timeline *timeline = steady_week();
    char *text = draw(timeline, 7 * DAY);
    ck_assert_int_eq(timeline->slices[0].times[SERIES_MESSAGES].max, 3 * SECOND);
    ck_assert_int_lt(timeline->slices[1].times[SERIES_MESSAGES].max, 3 * MILLISECOND);
    ck_assert_ptr_nonnull(strstr(text, ">10 s<"));
    ck_assert_ptr_nonnull(strstr(text, "60.000 s into the run, and lasted 0.001 s"));
    ck_assert_uint_eq(count_in(text, "class='outage'"), 2);
    free(text);
    free(timeline);
}

/* Marks in every other slice make the most shapes. */
START_TEST(busiest_week_stays_under_300_kb_and_lists_the_longest_outage)
{
    struct timeline *timeline = steady_week();
    nanos end = TIMELINE_SLICES * timeline->width - 1;
    for (nanos at = 0; at < end; at += timeline->width) {
        timeline_add_time(timeline, SERIES_MESSAGES, at, MILLISECOND);
        timeline_add_time(timeline, SERIES_BESIDE, at, MILLISECOND);
    }
    for (int i = 0; i < TIMELINE_SLICES; i += 2) {
        nanos at = i * timeline->width;
        timeline_add_outage(timeline,
                            (struct timed_outage){ at, (i == 500 ? 77 : 1) * SECOND, true });
        timeline_mark(timeline, MARK_BACKEND, at);
        timeline_mark(timeline, MARK_TIMEOUT, at);
    }
    char *text = draw(timeline, end);
    ck_assert_uint_lt(strlen(text), 300000);
    ck_assert_uint_eq(count_in(text, "class='outage'"), TIMELINE_SLICES);
    ck_assert_ptr_nonnull(strstr(text, "lasted 77.000 s"));
    free(text);
    free(timeline);
}

START_TEST(merging_keeps_each_moment_whichever_side_is_longer)
{
    struct timeline *sides[] = { timeline_new(0, 0), timeline_new(0, 0) };
    timeline_add_bytes(sides[0], SECOND / 2, 1);
    timeline_add_bytes(sides[1], 100 * SECOND, 2);
    struct timeline *sum = sides[_i];
    timeline_merge(sum, sides[!_i]);
    ck_assert_uint_eq(sum->slices[SECOND / 2 / sum->width].bytes, 1);
    ck_assert_uint_eq(sum->slices[100 * SECOND / sum->width].bytes, 2);
    free(sides[0]);
    free(sides[1]);
}

Suite *plot_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("plot", &tests);
    tcase_add_test(tests, week_keeps_one_early_spike_and_one_short_outage);
    tcase_add_test(tests, busiest_week_stays_under_300_kb_and_lists_the_longest_outage);
    tcase_add_loop_test(tests, merging_keeps_each_moment_whichever_side_is_longer, 0, 2);
    return suite;
}
