/* The traffic of ping, load and spread on one thread: when to connect, and when to send. */
#pragma once

#include "echoprobe/engine/session.h"

#include <pthread.h>

/* For a command that follows single events, on the reactor's thread. Each may be NULL. */
struct observer {
    void (*on_open)(void *context, const struct link *);
    void (*on_result)(void *context, const struct link *, const struct message_result *);
    void (*on_failure)(void *context, const struct link *);
    void *context;
};

/* What one thread has done so far. Any thread may read it. */
struct progress {
    _Alignas(CACHE_LINE) _Atomic uint64_t connections;
    _Atomic uint64_t bytes;
    _Atomic uint64_t timeouts;
    pthread_mutex_t lock;
    struct histogram
        *recent; /* latencies, until the reader empties it under the lock; may be NULL */
};

struct traffic {
    struct observer observer;
    struct progress *progress; /* may be NULL */
    /* load polls, and counts latency from when a message was due. */
    bool is_load;
    /* A connection that fails to open does not end the run, since the next may work. */
    bool continues_after_failure;
};

/* Returns when this thread's part is done. */
void traffic_run(struct reactor *, struct traffic);

/* Whether this latency shows a long path without a queue on it, which more in flight would fill. */
bool traffic_path_has_room(const struct histogram *latencies, nanos latency);
