#include "lib/loop/loop.h"

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/loop/inbox.h"
#include "lib/loop/polling.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>

struct call {
    void (*function)(void *state, void *argument);
    void *argument;
};

struct loop {
    const struct loop_role *role;
    void *state;
    unsigned index;
    char name[32];
    struct event_base *base;
    struct inbox inbox;
    struct event *inbox_event;
    enum loop_phase phase_seen;
    bool finishing;

    pthread_t thread;
    bool started;
    int ended_fd;
    atomic_int phase;
    atomic_bool ended;
    atomic_bool failed;
    _Atomic nanos pulse_asked_at; /* 0: the loop has turned since */

    _Atomic(const struct call *) call;
    pthread_mutex_t call_lock;
    pthread_cond_t call_answered;
};

static void release_caller(struct loop *loop)
{
    pthread_mutex_lock(&loop->call_lock);
    atomic_store(&loop->call, NULL);
    pthread_cond_broadcast(&loop->call_answered);
    pthread_mutex_unlock(&loop->call_lock);
}

static void empty_inbox(struct loop *loop)
{
    while (inbox_read(&loop->inbox, loop->role->receive, loop->state))
        continue;
}

/* Calls and phases are passed in atomics, not through the pipe, so a full pipe cannot lose them. */
static void on_inbox(evutil_socket_t fd, short what, void *context)
{
    struct loop *loop = context;
    inbox_read(&loop->inbox, loop->role->receive, loop->state);

    if (atomic_load(&loop->pulse_asked_at))
        atomic_store(&loop->pulse_asked_at, 0);

    enum loop_phase phase;
    while ((phase = atomic_load(&loop->phase)) != loop->phase_seen) {
        loop->phase_seen = phase;
        empty_inbox(loop);
        loop->role->stop(loop->state, phase);
    }

    const struct call *call = atomic_load(&loop->call);
    if (call) {
        call->function(loop->state, call->argument);
        release_caller(loop);
    }
}

static void *run(void *context)
{
    struct loop *loop = context;
    while (!loop->finishing)
        if (loop->role->turn ? !loop->role->turn(loop->state)
                             : event_base_loop(loop->base, EVLOOP_ONCE) != 0)
            loop_fail(loop, "cannot wait for events");
    if (loop->role->end)
        loop->role->end(loop->state);

    atomic_store(&loop->ended, true);
    release_caller(loop);
    eventfd_write(loop->ended_fd, 1);
    return NULL;
}

static bool open_base(struct loop *loop, struct error *error)
{
    if (!inbox_open(&loop->inbox, loop->role->record_size))
        return fail_errno(error, "cannot make the pipe of %s", loop->name);
    loop->base = polling_base_new(false);
    if (!loop->base)
        return fail_errno(error, "cannot make the event base of %s", loop->name);
    loop->inbox_event =
        event_new(loop->base, loop->inbox.read_end, EV_READ | EV_PERSIST, on_inbox, loop);
    if (!loop->inbox_event || event_add(loop->inbox_event, NULL) < 0)
        return fail_errno(error, "cannot watch the pipe of %s", loop->name);
    return true;
}

static void loop_advance(struct loop *loop, enum loop_phase phase)
{
    int current = atomic_load(&loop->phase);
    while (current < (int)phase && !atomic_compare_exchange_weak(&loop->phase, &current, phase))
        continue;
    inbox_wake(&loop->inbox);
}

/* Aborts the loop if it still runs, and joins it. */
static void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    if (loop->started) {
        loop_advance(loop, PHASE_ABORTING);
        pthread_join(loop->thread, NULL);
        /* Records that reached a failed loop still own what they carry. */
        empty_inbox(loop);
    }
    if (loop->state)
        loop->role->destroy(loop->state);
    if (loop->inbox_event)
        event_free(loop->inbox_event);
    if (loop->base)
        event_base_free(loop->base);
    inbox_close(&loop->inbox);
    free(loop);
}

/* The loop adds one to the eventfd `ended_fd` when it has ended. */
static struct loop *loop_start(const struct loop_role *role, unsigned index, void *shared,
                               int ended_fd, struct error *error)
{
    struct loop *loop = malloc(sizeof *loop);
    if (!loop) {
        fail_memory(error);
        return NULL;
    }
    *loop = (struct loop){ .role = role,
                           .index = index,
                           .ended_fd = ended_fd,
                           .call_lock = PTHREAD_MUTEX_INITIALIZER,
                           .call_answered = PTHREAD_COND_INITIALIZER };
    snprintf(loop->name, sizeof loop->name, "echod-%s-%u", role->name, index);

    if (open_base(loop, error))
        loop->state = role->create(loop, shared, error);
    loop->started =
        loop->state && thread_start(&loop->thread, loop->name, role->count_key, run, loop, error);
    if (loop->started)
        return loop;
    loop_free(loop);
    return NULL;
}

bool loop_post(struct loop *loop, const void *records, size_t count)
{
    return !loop_has_ended(loop) && inbox_post(&loop->inbox, records, count);
}

bool loop_has_ended(const struct loop *loop)
{
    return atomic_load(&loop->ended);
}

static bool loop_has_failed(const struct loop *loop)
{
    return atomic_load(&loop->failed);
}

/* Wakes the loop, as a liveness check. Returns how long an earlier check has gone unanswered. */
static nanos loop_check_pulse(struct loop *loop)
{
    nanos now = clock_now();
    nanos asked_at = 0;
    if (!atomic_compare_exchange_strong(&loop->pulse_asked_at, &asked_at, now))
        return loop_has_ended(loop) ? 0 : now - asked_at;
    inbox_wake(&loop->inbox);
    return 0;
}

void *loop_state(const struct loop *loop)
{
    return loop->state;
}

void loop_call(struct loop *loop, void (*function)(void *state, void *argument), void *argument)
{
    const struct call call = { function, argument };
    pthread_mutex_lock(&loop->call_lock);
    while (atomic_load(&loop->call))
        pthread_cond_wait(&loop->call_answered, &loop->call_lock);
    if (!loop_has_ended(loop)) {
        atomic_store(&loop->call, &call);
        inbox_wake(&loop->inbox);
        while (atomic_load(&loop->call) == &call)
            pthread_cond_wait(&loop->call_answered, &loop->call_lock);
    }
    pthread_mutex_unlock(&loop->call_lock);
}

struct event_base *loop_base(const struct loop *loop)
{
    return loop->base;
}

unsigned loop_index(const struct loop *loop)
{
    return loop->index;
}

void loop_finish(struct loop *loop)
{
    loop->finishing = true;
    event_base_loopbreak(loop->base);
}

void loop_fail(struct loop *loop, const char *cause)
{
    char what[ERROR_LINE_SIZE];
    snprintf(what, sizeof what, "%s: %m", cause);
    log_error("thread failed", field_text("thread", loop->name), field_text("cause", what));
    atomic_store(&loop->failed, true);
    loop_finish(loop);
}

void loop_set_timer(struct loop *loop, struct event *timer, nanos span)
{
    const struct timeval timeout = clock_timeval(span);
    if (evtimer_add(timer, &timeout) < 0)
        loop_fail(loop, "cannot set a timer");
}

struct group {
    unsigned size;
    struct loop *loops[];
};

struct group *group_start(const struct loop_role *role, unsigned size, void *shared, int ended_fd,
                          struct error *error)
{
    struct group *group = calloc(1, sizeof *group + size * sizeof(struct loop *));
    if (!group) {
        fail_memory(error);
        return NULL;
    }
    for (; group->size < size; group->size++) {
        group->loops[group->size] = loop_start(role, group->size, shared, ended_fd, error);
        if (!group->loops[group->size]) {
            group_free(group);
            return NULL;
        }
    }
    return group;
}

void group_free(struct group *group)
{
    if (!group)
        return;
    group_advance(group, PHASE_ABORTING);
    for (unsigned i = 0; i < group->size; i++)
        loop_free(group->loops[i]);
    free(group);
}

struct loop *group_loop(const struct group *group, unsigned index)
{
    return group->loops[index];
}

void group_advance(struct group *group, enum loop_phase phase)
{
    for (unsigned i = 0; i < group->size; i++)
        loop_advance(group->loops[i], phase);
}

void group_call(struct group *group, void (*function)(void *state, void *argument), void *argument)
{
    for (unsigned i = 0; i < group->size; i++)
        loop_call(group->loops[i], function, argument);
}

nanos group_check_pulse(struct group *group)
{
    nanos longest = 0;
    for (unsigned i = 0; i < group->size; i++) {
        nanos stall = loop_check_pulse(group->loops[i]);
        longest = MAX(longest, stall);
    }
    return longest;
}

bool group_has_ended(const struct group *group)
{
    for (unsigned i = 0; i < group->size; i++)
        if (!loop_has_ended(group->loops[i]))
            return false;
    return true;
}

bool group_has_failed(const struct group *group)
{
    for (unsigned i = 0; i < group->size; i++)
        if (loop_has_failed(group->loops[i]))
            return true;
    return false;
}
