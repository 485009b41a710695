/* How long one worker's turns have taken. No client of that worker waits longer for a small echo.
 */
#pragma once

#include "echod/listener/counters.h"
#include "lib/base/clock.h"

enum { TURN_BUCKET_COUNT = 10 };

/* The longest turn of each bucket. The last is NEVER. */
extern const nanos turn_bucket_limits[TURN_BUCKET_COUNT];

/* Only its worker writes it. */
struct turn_histogram {
    counter buckets[TURN_BUCKET_COUNT];
    counter total_nanos;
};

void turn_histogram_add(struct turn_histogram *, nanos length);
