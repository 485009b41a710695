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

struct group {
    int news_fd;
    /* Only the main thread changes these, and `calls` only under the lock. */
    pthread_mutex_t lock;
    struct list calls;
    _Atomic uint64_t last_call;
    unsigned size;
    struct loop *loops[];
};

struct loop {
    const struct loop_role *role;
    struct group *group;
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
    atomic_int phase;
    atomic_bool ended;
    atomic_bool failed;
    _Atomic nanos pulse_asked_at; /* 0: the loop has turned since */
    _Atomic uint64_t last_call_done;
};

static void empty_inbox(struct loop *loop)
{
    while (inbox_read(&loop->inbox, loop->role->receive, loop->state))
        continue;
}

/* The main thread frees no call that this loop has yet to run. */
static struct loop_call *next_call(const struct loop *loop)
{
    struct group *group = loop->group;
    if (loop->last_call_done == group->last_call)
        return NULL;
    pthread_mutex_lock(&group->lock);
    struct loop_call *call = list_first(&group->calls, loop_call);
    while (call->number <= loop->last_call_done)
        call = list_next(call, loop_call);
    pthread_mutex_unlock(&group->lock);
    return call;
}

static void run_calls(struct loop *loop, bool may_pause)
{
    for (struct loop_call *call; (call = next_call(loop));) {
        if (call->run(call, loop->state)) {
            loop->last_call_done = call->number;
            eventfd_write(loop->group->news_fd, 1);
        } else if (may_pause) {
            inbox_wake(&loop->inbox);
            return;
        }
    }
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
        run_calls(loop, false);
        empty_inbox(loop);
        loop->role->stop(loop->state, phase);
    }
    run_calls(loop, true);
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
    eventfd_write(loop->group->news_fd, 1);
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

static struct loop *loop_start(const struct loop_role *role, struct group *group, void *shared,
                               struct error *error)
{
    struct loop *loop = malloc(sizeof *loop);
    if (!loop) {
        fail_memory(error);
        return NULL;
    }
    *loop = (struct loop){ .role = role, .group = group, .index = group->size };
    snprintf(loop->name, sizeof loop->name, "echod-%s-%u", role->name, loop->index);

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

struct group *group_start(const struct loop_role *role, unsigned size, void *shared, int news_fd,
                          struct error *error)
{
    struct group *group = calloc(1, sizeof *group + size * sizeof(struct loop *));
    if (!group) {
        fail_memory(error);
        return NULL;
    }
    group->news_fd = news_fd;
    pthread_mutex_init(&group->lock, NULL);
    for (; group->size < size; group->size++) {
        group->loops[group->size] = loop_start(role, group, shared, error);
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
    group->size = 0;
    group_finish_calls(group);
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

void group_call(struct group *group, struct loop_call *call)
{
    call->number = group->last_call + 1;
    pthread_mutex_lock(&group->lock);
    list_append(&group->calls, &call->link);
    pthread_mutex_unlock(&group->lock);
    group->last_call = call->number;
    for (unsigned i = 0; i < group->size; i++)
        inbox_wake(&group->loops[i]->inbox);
    /* Loops that have ended will not report. */
    eventfd_write(group->news_fd, 1);
}

void group_finish_calls(struct group *group)
{
    LIST_FOR_EACH (call, loop_call, &group->calls) {
        for (unsigned i = 0; i < group->size; i++)
            if (group->loops[i]->last_call_done < call->number && !loop_has_ended(group->loops[i]))
                return;
        pthread_mutex_lock(&group->lock);
        list_remove(&group->calls, &call->link);
        pthread_mutex_unlock(&group->lock);
        call->finish(call);
    }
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
