/* A loop is one named thread, one event base and one inbox. Only that thread touches the base. A
 * group is some loops of one role, which start and stop together. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/list.h"

#include <event2/event.h>
#include <stdbool.h>

/* An epoll instance, libevent's signal pipe and the inbox. */
enum { LOOP_DESCRIPTORS = 5 };

/* How long to wait before asking the kernel again for memory or a descriptor. */
#define SHORTAGE_BACKOFF (100 * MILLISECOND)

/* Only ever moves forward. */
enum loop_phase { PHASE_RUNNING, PHASE_DRAINING, PHASE_ABORTING };

struct loop;

/* What a kind of loop does. `create` and `destroy` run while the loop's thread does not. */
struct loop_role {
    const char *name;
    const char *count_key; /* the setting that says how many there are */
    size_t record_size;
    void *(*create)(struct loop *, void *shared, struct error *);
    void (*receive)(void *state, const void *record);
    /* Once for each phase that the loop sees, after its inbox is empty. Leads to loop_finish. */
    void (*stop)(void *state, enum loop_phase);
    /* Optional. Waits for events and handles them once. False, with errno. */
    bool (*turn)(void *state);
    /* Optional. The thread's last act, whether it finished or failed. */
    void (*end)(void *state);
    void (*destroy)(void *state);
};

/* Any thread. */
bool loop_post(struct loop *, const void *records, size_t count);
bool loop_has_ended(const struct loop *);

/* What the role's `create` made. For other threads only once the loop has ended. */
void *loop_state(const struct loop *);

/* The loop's own thread. */
struct event_base *loop_base(const struct loop *);
unsigned loop_index(const struct loop *);
void loop_finish(struct loop *);

/* Logs the cause with errno, and ends the loop. */
void loop_fail(struct loop *, const char *cause);

/* For a timer that the loop cannot do without: it fails if this one cannot be set. */
void loop_set_timer(struct loop *, struct event *timer, nanos span);

struct group;

/* All or nothing: if one loop fails to start, those before it are stopped and joined.
 * A loop adds to the eventfd `news_fd` when it has run a call, and when it has ended. */
struct group *group_start(const struct loop_role *, unsigned size, void *shared, int news_fd,
                          struct error *);

/* Aborts the loops that still run, joins them all, and finishes every call. */
void group_free(struct group *);

struct loop *group_loop(const struct group *, unsigned index);
void group_advance(struct group *, enum loop_phase);

/* Work for every loop of a group. The main thread posts it and goes on, so that a loop which is
 * busy or stuck holds up nothing else. A loop runs its calls in order, and before a later phase. */
struct loop_call {
    /* On each loop's thread, unless that has ended. False: run it again in the next turn. */
    bool (*run)(struct loop_call *, void *state);
    /* On the main thread, after all of them. It may free the call. */
    void (*finish)(struct loop_call *);
    uint64_t number;
    struct list_link link;
};

void group_call(struct group *, struct loop_call *);

/* Finishes the calls that all loops have run. For whenever there is news. */
void group_finish_calls(struct group *);

/* Wakes each loop, as a liveness check. Returns how long an earlier check has gone unanswered. */
nanos group_check_pulse(struct group *);

/* All loops have ended. */
bool group_has_ended(const struct group *);

/* Any loop has failed. */
bool group_has_failed(const struct group *);
