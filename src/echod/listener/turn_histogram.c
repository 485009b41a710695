#include "echod/listener/turn_histogram.h"

const nanos turn_bucket_limits[TURN_BUCKET_COUNT] = {
    100 * MICROSECOND,  MILLISECOND,
    2500 * MICROSECOND, 5 * MILLISECOND,
    10 * MILLISECOND,   25 * MILLISECOND,
    100 * MILLISECOND,  SECOND,
    10 * SECOND,        NEVER,
};

void turn_histogram_add(struct turn_histogram *histogram, nanos length)
{
    size_t bucket = 0;
    while (length > turn_bucket_limits[bucket])
        bucket++;
    counter_add(&histogram->buckets[bucket], 1);
    counter_add(&histogram->total_nanos, (uint64_t)length);
}
