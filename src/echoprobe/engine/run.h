/* One thread's event loop, with the clock and the buffer that its sessions share. */
#pragma once

#include "echoprobe/net/awake_clock.h"
#include "echoprobe/net/target.h"
#include "lib/loop/polling.h"
#include "lib/loop/turn.h"

#include <event2/event_struct.h>

struct reactor {
    struct target *target;
    void *context; /* the command's own */
    struct event_base *base;
    struct awake_clock clock;
    struct polling polling;
    struct turn turn;
    nanos busy; /* the time spent in callbacks, which tells whether the CPU was the limit */
    struct event alarm;
    nanos alarm_at;
    char buffer[PATTERN_SPAN];
};

/* NULL, with the problem. Precise timers cost a system call in each turn. */
struct reactor *reactor_new(struct target *, void *context, bool has_precise_timers,
                            struct problem *);
void reactor_free(struct reactor *);

static inline nanos reactor_now(struct reactor *reactor)
{
    return awake_now(&reactor->clock);
}

/* Serves what is ready, waiting until `wake_at` or for AWAKE_TICK at most. False, with the problem.
 */
bool reactor_turn(struct reactor *, nanos wake_at, struct problem *);
