/* A run owns the target, the evidence, the threads with their common start, and the interruption.
 * Each thread has a reactor, whose reactor_run is the one event loop of echoprobe. */
#pragma once

#include "echoprobe/report/evidence.h"
#include "echoprobe/report/report.h"
#include "lib/loop/polling.h"
#include "lib/loop/turn.h"

#include <event2/event_struct.h>

/* The threads start to send together, and none closes its connections before all are done. */
enum meeting { MEETING_START, MEETING_END, MEETING_COUNT };

struct run {
    const struct probe_options *options;
    struct target *target;
    struct report *report;
    atomic_bool *is_interrupted;

    struct reactor *reactor; /* the main thread's */
    struct evidence evidence;
    atomic_bool has_failed; /* so badly that no thread should go on */
    nanos began_at;         /* For load --ping, this is after the idle second. */
    atomic_uint_fast64_t connections_made;
    atomic_long arrivals[MEETING_COUNT];
    _Atomic nanos met_at[MEETING_COUNT];
};

/* One thread's part of a run. */
struct reactor {
    struct run *run;
    const struct probe_options *options;
    struct evidence *evidence;
    long index;    /* among the threads */
    void *context; /* for the handlers of its sessions */

    struct event_base *base;
    struct awake_clock clock;
    struct polling polling;
    struct turn turn;
    struct event alarm;
    nanos alarm_at;
    nanos interrupted_at;
    bool has_arrived[MEETING_COUNT];
    char buffer[PATTERN_SPAN];
};

/* For a run whose first four members are set, and the rest zeroed. It looks the host up. False,
 * with a failure in the evidence. run_close is needed either way. */
bool run_open(struct run *);
void run_close(struct run *);

/* False, with a failure, if so many connections would exceed the limit on descriptors. */
bool run_has_descriptors(struct run *, long threads, long connections);

/* As calloc. NULL, with a failure. */
void *reactor_allocate(struct reactor *, size_t count, size_t size);

/* Notes the failure, and asks every thread to stop. */
void reactor_fail(struct reactor *, const struct problem *);

/* For a call of echoprobe's own that failed with errno. */
void reactor_fail_itself(struct reactor *);

static inline bool run_must_stop(const struct run *run)
{
    return *run->is_interrupted || run->has_failed;
}

static inline nanos reactor_now(struct reactor *reactor)
{
    return awake_now(&reactor->clock);
}

/* Adds what became of a message to the timeline, if there is one. */
void reactor_plot(const struct reactor *, enum series, const struct message_result *);

/* Does what is due, and says when to call it again at the latest, or that it is DONE. */
typedef nanos advancer(void *context);
#define DONE ((nanos)-1)

/* Serves the sessions, and calls `advance` after each turn, until that is DONE. After an
 * interruption it goes on only for a moment, in which echoes may still come in. */
void reactor_run(struct reactor *, advancer *advance, void *context);

/* Calls `work` on each of the --threads, and merges their evidence into the run's. Meanwhile the
 * main thread calls `follow` every few milliseconds. */
void run_threads(struct run *, void (*work)(struct reactor *, void *context),
                 void (*follow)(void *context), void *context);

/* Says that this thread is ready, and does not wait. Returns when all go on, or NEVER so far. */
nanos reactor_meet(struct reactor *, enum meeting);

/* The --connections are dealt to the threads in turn, and message N goes on connection N, modulo
 * their number. So the schedule is the same with any number of threads. */
long reactor_connections(const struct reactor *);
uint64_t reactor_message_number(const struct reactor *, uint64_t own_number);
uint64_t reactor_messages_among(const struct reactor *, uint64_t total);

/* When --ramp lets this thread open its connection of this number. */
nanos reactor_opening_time(const struct reactor *, long own_number);

/* A thread that opened more at once would overflow a server's backlog, and measure SYN retries. */
enum { OPENING_MAX = 100 };

/* How often a thread that waits for the others looks. */
#define MEETING_POLL MILLISECOND
