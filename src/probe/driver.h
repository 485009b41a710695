/* One thread's share of a run of ping, load or spread: when to connect, when to send, what came of
 * it. */
#pragma once

#include "probe/histogram.h"
#include "probe/session.h"

struct totals {
    uint64_t sent;
    uint64_t returned; /* in time */
    uint64_t late;
    uint64_t lost;
    uint64_t repeated;
    uint64_t stalled_at; /* the stream's offset at the first time-out */
    uint64_t opened;
    uint64_t failed_to_open;
    nanos elapsed;
    struct histogram latency;
    struct histogram connect_time;
    struct histogram handshake_time;
    struct problem problem;
};

/* For a command that follows single events. Each may be NULL. */
struct observer {
    void (*opened)(void *context, const struct link *);
    void (*heard)(void *context, const struct news *);
    void *context;
};

struct share {
    struct target *target;
    struct observer observer;
    long connections;
    long count;  /* negative: no limit */
    double rate; /* 0: each message follows the answer to the last */
    const atomic_bool *is_interrupted;

    /* Any thread may read these while it runs. */
    _Atomic uint64_t progress;
    atomic_bool is_done;

    struct totals totals;
};

/* Returns when the share is done. */
void driver_run(struct share *);
