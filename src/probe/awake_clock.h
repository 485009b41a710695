/* A clock that stands still while echoprobe itself does not run: when it is stopped, swapped out or
 * blocked on its output. Time-outs go by it, so that such a pause is not blamed on the path. */
#pragma once

#include "base/clock.h"

/* The clock's thread must read it this often. A gap ten times as long is taken for a pause. */
#define AWAKE_TICK (20 * MILLISECOND)

/* Starts zeroed. For one thread. */
struct awake_clock {
    nanos read_at;
    nanos paused; /* in all */
};

static inline nanos awake_now(struct awake_clock *clock)
{
    nanos now = clock_now();
    if (clock->read_at && now - clock->read_at > 10 * AWAKE_TICK)
        clock->paused += now - clock->read_at;
    clock->read_at = now;
    return now - clock->paused;
}
