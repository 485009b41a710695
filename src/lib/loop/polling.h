/* Turns an event base. After work it polls for a while before it sleeps, since waking a thread
 * takes longer than an echo. */
#pragma once

#include "lib/base/clock.h"

#include <event2/event.h>
#include <stdbool.h>

/* Starts zeroed but for the span. */
struct polling {
    nanos span; /* 0: always sleep */
    nanos until;
    uint64_t work_seen;
};

/* An epoll instance, libevent's signal pipe, and the timerfd of precise timers. */
enum { POLLING_BASE_DESCRIPTORS = 4 };

/* A base for one thread. Precise timers cost a system call in each turn. */
struct event_base *polling_base_new(bool has_precise_timers);

/* `work` is any count that grows when a callback has done some. False: waiting has failed. */
bool polling_turn(struct polling *, struct event_base *, uint64_t work);
