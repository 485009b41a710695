#include "echoprobe/report/times.h"

#include <math.h>

static const struct {
    const char *key;
    const char *label;
    double percent;
} percentiles[] = {
    { "p50", "p50", 50 }, { "p90", "p90", 90 }, { "p99", "p99", 99 }, { "p99_9", "p99.9", 99.9 }
};

void times_report_percentiles(struct report *report, const char *key, const struct histogram *times)
{
    if (times->count == 0)
        return;
    json_t *object = json_pack("{sfsf}", "min", milliseconds((double)times->min), "avg",
                               milliseconds(histogram_mean(times)));
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        json_object_set_new(
            object, percentiles[i].key,
            json_real(milliseconds((double)histogram_percentile(times, percentiles[i].percent))));
    json_object_set_new(object, "max", json_real(milliseconds((double)times->max)));
    report_set(report, key, object);
}

void times_print_percentiles(const json_t *result, const char *key, const char *title)
{
    const json_t *times = json_object_get(result, key);
    if (!times)
        return;
    printf("%-11s min %.3f avg %.3f", title, number_at(times, "min"), number_at(times, "avg"));
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        printf(" %s %.3f", percentiles[i].label, number_at(times, percentiles[i].key));
    printf(" max %.3f ms\n", number_at(times, "max"));
}

/* 1, 2, 5, 10, 20 and so on, in microseconds. */
static nanos bound_of(int row)
{
    nanos bound = (nanos[]){ 1, 2, 5 }[row % 3] * MICROSECOND;
    for (; row >= 3; row -= 3)
        bound *= 10;
    return bound;
}

void times_report_bars(struct report *report, const struct histogram *times)
{
    json_t *rows = json_array();
    uint64_t counted = 0;
    for (int row = 0; counted < times->count; row++) {
        uint64_t count = histogram_count_below(times, bound_of(row)) - counted;
        counted += count;
        if (counted > 0)
            json_array_append_new(rows, json_pack("{sfsI}", "below_ms",
                                                  milliseconds((double)bound_of(row)), "count",
                                                  (json_int_t)count));
    }
    report_set(report, "histogram", rows);
}

void times_print_bars(const json_t *result)
{
    static const char bar[] = "########################################";
    const json_t *rows = json_object_get(result, "histogram");
    double total = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        total += number_at(json_array_get(rows, i), "count");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double count = number_at(row, "count");
        printf("  < %9.3f ms %10.0f %.*s\n", number_at(row, "below_ms"), count,
               (int)ceil(count / total * (sizeof bar - 1)), bar);
    }
}
