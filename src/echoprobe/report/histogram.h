/* Times, in fixed memory, each to within 1%. */
#pragma once

#include "lib/base/clock.h"

#include <stddef.h>

enum {
    HISTOGRAM_STEP_BITS = 7,
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS
};

/* Starts zeroed. */
struct histogram {
    uint64_t count;
    nanos min;
    nanos max;
    double sum;
    double sum_of_squares;
    uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *, nanos);
void histogram_merge(struct histogram *into, const struct histogram *);

/* For a histogram that is not empty. */
nanos histogram_percentile(const struct histogram *, double percent);
double histogram_mean(const struct histogram *);
double histogram_deviation(const struct histogram *);

/* How many lie below the limit. */
uint64_t histogram_count_below(const struct histogram *, nanos limit);

/* Likewise, but never fewer than before, as a counter for Prometheus must be. It leaves out times
 * that are within 1% of the limit. */
uint64_t histogram_count_well_below(const struct histogram *, nanos limit);
