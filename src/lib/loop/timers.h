/* A loop's precise timers. libevent's own are up to 4 ms off, or else cost a system call in every
 * turn. These share one timerfd, which is set only when a timer is due before it would ring. */
#pragma once

#include "lib/base/clock.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdbool.h>

/* Starts zeroed but for `fire` and `owner`. Setting one allocates nothing, so it cannot fail. */
struct timer {
    void (*fire)(void *owner);
    void *owner;
    nanos due; /* 0: it is not set */
    struct timer *child;
    struct timer *sibling;
    struct timer *previous; /* the sibling before it, or else its parent */
};

struct timers {
    struct timer *earliest; /* the root of a pairing heap */
    struct event event;
    int fd;
    nanos alarm_at;
    bool has_rung;
};

/* False, with errno. timers_close is needed either way. */
bool timers_open(struct timers *, struct event_base *);
void timers_close(struct timers *);

/* Never fires before `due`. NEVER cancels the timer. */
void timer_set(struct timers *, struct timer *, nanos due);

/* Fires the timers that are due, for about `budget`. Any that are left fire in the next turn. */
void timers_run(struct timers *, nanos budget);

/* Before the loop waits: makes sure that the earliest timer will wake it. */
void timers_set_alarm(struct timers *);
