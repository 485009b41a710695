/* A clock that stands still while echoprobe itself does not run: when it is stopped, swapped out or
 * blocked on its output. Time-outs go by it, so that such a pause is not blamed on the path. */
#pragma once

#include "lib/base/clock.h"

/* The clock's thread must read it this often. */
#define AWAKE_TICK (20 * MILLISECOND)
/* A longer gap between two readings is taken for a pause. */
#define AWAKE_GAP_MAX (10 * AWAKE_TICK)

/* Starts zeroed. For one thread. */
struct awake_clock {
    nanos read_at;
    nanos paused; /* in all */
};

static inline nanos awake_now(struct awake_clock *clock)
{
    nanos now = clock_now();
    if (clock->read_at && now - clock->read_at > AWAKE_GAP_MAX)
        clock->paused += now - clock->read_at;
    clock->read_at = now;
    return now - clock->paused;
}
