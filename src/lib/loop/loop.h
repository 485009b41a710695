/* A loop is one named thread, one event base and one inbox. Only that thread touches the base. A
 * group is some loops of one role, which start and stop together. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/error.h"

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

/* Any other thread. Runs a function on the loop's thread, unless that has ended,
 * and waits for it. */
void loop_call(struct loop *, void (*function)(void *state, void *argument), void *argument);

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
 * Each loop adds one to the eventfd `ended_fd` when it has ended. */
struct group *group_start(const struct loop_role *, unsigned size, void *shared, int ended_fd,
                          struct error *);

/* Aborts the loops that still run, and joins them all. */
void group_free(struct group *);

struct loop *group_loop(const struct group *, unsigned index);
void group_advance(struct group *, enum loop_phase);

/* loop_call, for each loop. */
void group_call(struct group *, void (*function)(void *state, void *argument), void *argument);

/* The longest loop_check_pulse. */
nanos group_check_pulse(struct group *);

/* All loops have ended. */
bool group_has_ended(const struct group *);

/* Any loop has failed. */
bool group_has_failed(const struct group *);
