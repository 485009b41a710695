/* One thread's share of a run of ping, load or spread. */
#pragma once

#include "echoprobe/report/evidence.h"

/* For a command that follows single events, on the share's thread. Each may be NULL. */
struct observer {
    void (*on_open)(void *context, const struct link *);
    void (*on_result)(void *context, const struct link *, const struct message_result *);
    void (*on_failure)(void *context, const struct link *);
    void *context;
};

struct share {
    struct target *target;
    struct observer observer;
    long connections;
    long count;  /* negative: no limit */
    double rate; /* messages a second; 0: each follows the echo of the last */
    double ramp; /* connections a second; 0: no limit */
    /* load polls, counts latency from when a message was due, and leaves no TIME_WAIT. */
    bool is_load;
    /* A connection that fails to open does not end the run, since the next may work. */
    bool continues_after_failure;
    const atomic_bool *is_interrupted;

    /* Any thread may read these while it runs. */
    _Atomic uint64_t connections_so_far;
    _Atomic uint64_t bytes_so_far;
    _Atomic uint64_t timeouts_so_far;
    atomic_bool is_done;

    struct totals totals;
};

/* Opening more at once would overflow a server's backlog, and measure SYN retries. */
enum { OPENING_MAX = 100 };

/* When --ramp lets the share open its connection of this number. */
static inline nanos share_opening_time(const struct share *share, nanos began_at, long number)
{
    return share->ramp > 0 ? began_at + (nanos)((double)number / share->ramp * SECOND) : began_at;
}
