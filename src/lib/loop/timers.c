#include "lib/loop/timers.h"

#include <sys/timerfd.h>
#include <unistd.h>

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    struct timers *timers = context;
    uint64_t count;
    timers->has_rung = read(fd, &count, sizeof count) > 0;
    timers->alarm_at = NEVER;
}

bool timers_open(struct timers *timers, struct event_base *base)
{
    *timers = (struct timers){ .fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                               .alarm_at = NEVER };
    if (timers->fd < 0)
        return false;
    event_assign(&timers->event, base, timers->fd, EV_READ | EV_PERSIST, on_alarm, timers);
    return event_add(&timers->event, NULL) == 0;
}

void timers_close(struct timers *timers)
{
    if (timers->fd < 0)
        return;
    event_del(&timers->event);
    close(timers->fd);
}

/* Joins two heaps: the later root becomes the first child of the earlier one. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    if (!a || !b)
        return a ? a : b;
    struct timer *parent = b->due < a->due ? b : a;
    struct timer *child = parent == a ? b : a;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->previous = child;
    child->previous = parent;
    parent->child = child;
    return parent;
}

/* Joins a row of siblings in pairs, and then the pairs, which keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *first)
{
    struct timer *pairs = NULL;
    while (first) {
        struct timer *second = first->sibling;
        struct timer *rest = second ? second->sibling : NULL;
        struct timer *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    struct timer *root = NULL;
    while (pairs) {
        struct timer *rest = pairs->sibling;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

static void remove_timer(struct timers *timers, struct timer *timer)
{
    if (timer == timers->earliest) {
        timers->earliest = NULL;
    } else {
        struct timer *previous = timer->previous;
        *(previous->child == timer ? &previous->child : &previous->sibling) = timer->sibling;
        if (timer->sibling)
            timer->sibling->previous = previous;
    }
    timers->earliest = meld(timers->earliest, meld_siblings(timer->child));
    *timer = (struct timer){ .fire = timer->fire, .owner = timer->owner };
}

void timer_set(struct timers *timers, struct timer *timer, nanos due)
{
    if (timer->due)
        remove_timer(timers, timer);
    if (due == NEVER)
        return;
    timer->due = due;
    timers->earliest = meld(timers->earliest, timer);
}

void timers_run(struct timers *timers, nanos budget)
{
    timers->has_rung = false;
    nanos now = clock_now();
    nanos end = now + budget;
    for (; now < end && timers->earliest && timers->earliest->due <= now; now = clock_now()) {
        struct timer *timer = timers->earliest;
        remove_timer(timers, timer);
        timer->fire(timer->owner);
    }
}

void timers_set_alarm(struct timers *timers)
{
    if (!timers->earliest || timers->earliest->due >= timers->alarm_at)
        return;
    nanos due = timers->alarm_at = timers->earliest->due;
    const struct itimerspec once = { .it_value = { .tv_sec = due / SECOND,
                                                   .tv_nsec = due % SECOND } };
    timerfd_settime(timers->fd, TFD_TIMER_ABSTIME, &once, NULL);
}
