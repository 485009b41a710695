#include "echoprobe/report/histogram.h"

#include <math.h>
#include <sys/param.h>

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

/* As a floating-point number: an exponent, then the leading bits. */
static size_t bucket_of(nanos time)
{
    int shift = 63 - __builtin_clzll((uint64_t)time | STEPS) - HISTOGRAM_STEP_BITS;
    return (size_t)shift * STEPS + (size_t)(time >> shift);
}

static nanos middle_of(size_t bucket)
{
    size_t shift = MAX(bucket / STEPS, 1) - 1;
    size_t middle = ((bucket - shift * STEPS) << shift) + ((size_t)1 << shift) / 2;
    return (nanos)middle;
}

void histogram_add(struct histogram *histogram, nanos time)
{
    time = MAX(time, 0);
    histogram->min = histogram->count++ ? MIN(histogram->min, time) : time;
    histogram->max = MAX(histogram->max, time);
    histogram->sum += (double)time;
    histogram->sum_of_squares += (double)time * (double)time;
    histogram->buckets[bucket_of(time)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    if (from->count == 0)
        return;
    into->min = into->count ? MIN(into->min, from->min) : from->min;
    into->max = MAX(into->max, from->max);
    into->count += from->count;
    into->sum += from->sum;
    into->sum_of_squares += from->sum_of_squares;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
}

nanos histogram_percentile(const struct histogram *histogram, double percent)
{
    double rank = (double)histogram->count * percent / 100;
    size_t bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; (double)seen < rank && seen < histogram->count;)
        seen += histogram->buckets[++bucket];
    nanos middle = middle_of(bucket);
    return MAX(histogram->min, MIN(middle, histogram->max));
}

double histogram_mean(const struct histogram *histogram)
{
    return histogram->sum / (double)histogram->count;
}

double histogram_deviation(const struct histogram *histogram)
{
    double mean = histogram_mean(histogram);
    return sqrt(fmax(0, histogram->sum_of_squares / (double)histogram->count - mean * mean));
}

uint64_t histogram_count_well_below(const struct histogram *histogram, nanos limit)
{
    uint64_t count = 0;
    for (size_t i = 0; i < bucket_of(limit); i++)
        count += histogram->buckets[i];
    return count;
}

uint64_t histogram_count_below(const struct histogram *histogram, nanos limit)
{
    return limit > histogram->max ? histogram->count : histogram_count_well_below(histogram, limit);
}
