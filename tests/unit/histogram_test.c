#include "echoprobe/report/histogram.h"

#include "suites.h"

#include <math.h>

static struct histogram histogram;
static struct histogram other;

static void empty_both(void)
{
    histogram = other = (struct histogram){ 0 };
}

static void assert_within_one_percent(nanos found, nanos expected)
{
    ck_assert_msg(fabs((double)(found - expected)) <= (double)expected / 100, "%lld is not %lld",
                  (long long)found, (long long)expected);
}

START_TEST(median_is_within_one_percent_on_both_sides_of_each_power_of_two)
{
    for (nanos time = (INT64_C(1) << _i) - 1; time <= (INT64_C(1) << _i) + 1; time++) {
        empty_both();
        /* The extremes, or the minimum and maximum would give the answer away. */
        histogram_add(&histogram, 0);
        histogram_add(&histogram, time);
        histogram_add(&histogram, INT64_MAX);
        assert_within_one_percent(histogram_percentile(&histogram, 50), time);
    }
}
END_TEST

START_TEST(percentiles_follow_the_ranks)
{
    for (nanos step = 1; step <= 1000; step++)
        histogram_add(&histogram, step * MICROSECOND);
    assert_within_one_percent(histogram_percentile(&histogram, 50), 500 * MICROSECOND);
    assert_within_one_percent(histogram_percentile(&histogram, 90), 900 * MICROSECOND);
    assert_within_one_percent(histogram_percentile(&histogram, 100), 1000 * MICROSECOND);
}
END_TEST

START_TEST(rare_stall_shows_only_in_the_tail)
{
    for (int i = 0; i < 1000; i++)
        histogram_add(&histogram, i < 2 ? SECOND : MILLISECOND);
    assert_within_one_percent(histogram_percentile(&histogram, 99), MILLISECOND);
    assert_within_one_percent(histogram_percentile(&histogram, 99.9), SECOND);
}
END_TEST

START_TEST(single_time_is_every_percentile_exactly)
{
    histogram_add(&histogram, 1234567);
    ck_assert_int_eq(histogram_percentile(&histogram, 0), 1234567);
    ck_assert_int_eq(histogram_percentile(&histogram, 100), 1234567);
}
END_TEST

START_TEST(negative_time_counts_as_zero)
{
    histogram_add(&histogram, -5);
    ck_assert_int_eq(histogram.min, 0);
    ck_assert_uint_eq(histogram_count_below(&histogram, 1), 1);
}
END_TEST

START_TEST(merging_adds_up_and_ignores_an_empty_side)
{
    histogram_add(&other, 10);
    histogram_merge(&histogram, &other);
    other = (struct histogram){ 0 };
    histogram_merge(&histogram, &other);
    histogram_add(&other, 30);
    histogram_merge(&histogram, &other);

    ck_assert_uint_eq(histogram.count, 2);
    ck_assert_int_eq(histogram.min, 10);
    ck_assert_int_eq(histogram.max, 30);
    ck_assert_int_eq(histogram_percentile(&histogram, 50), 10);
    ck_assert_int_eq(histogram_percentile(&histogram, 100), 30);
    ck_assert_double_eq_tol(histogram_mean(&histogram), 20, 1e-9);
    ck_assert_double_eq_tol(histogram_deviation(&histogram), 10, 1e-9);
}
END_TEST

START_TEST(count_below_leaves_out_the_limit)
{
    for (nanos step = 1; step <= 3; step++)
        histogram_add(&histogram, step * MILLISECOND);
    for (nanos step = 1; step <= 4; step++)
        ck_assert_uint_eq(histogram_count_below(&histogram, step * MILLISECOND), step - 1);
}
END_TEST

Suite *histogram_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("histogram", &tests);
    tcase_add_checked_fixture(tests, empty_both, NULL);
    tcase_add_loop_test(tests, median_is_within_one_percent_on_both_sides_of_each_power_of_two, 0,
                        63);
    tcase_add_test(tests, percentiles_follow_the_ranks);
    tcase_add_test(tests, rare_stall_shows_only_in_the_tail);
    tcase_add_test(tests, single_time_is_every_percentile_exactly);
    tcase_add_test(tests, negative_time_counts_as_zero);
    tcase_add_test(tests, merging_adds_up_and_ignores_an_empty_side);
    tcase_add_test(tests, count_below_leaves_out_the_limit);
    return suite;
}
