/* Links for the commands that do one thing after another, and wait for each: check and mtu. */
#pragma once

#include "echoprobe/net/link.h"
#include "echoprobe/report/report.h"

#include <poll.h>

/* Starts zeroed but for `run`. */
struct waiter {
    struct run *run;
    struct awake_clock clock;
    char buffer[PATTERN_SPAN];
};

static inline nanos waiter_now(struct waiter *waiter)
{
    return awake_now(&waiter->clock);
}

/* Returns by `until`, or sooner. False, with the problem, once the run is interrupted. */
bool waiter_poll(struct waiter *, struct pollfd *, size_t count, nanos until, struct problem *);

/* link_close is needed either way. */
bool waiter_open(struct waiter *, struct link *, int buffer_size, struct problem *);

/* As link_read, into the waiter's buffer. LINK_AGAIN: nothing came by `until`. */
ssize_t waiter_read(struct waiter *, struct link *, nanos until, struct problem *);
