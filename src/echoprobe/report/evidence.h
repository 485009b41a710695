/* What became of the messages and connections of ping, load or spread. */
#pragma once

#include "echoprobe/engine/session.h"
#include "echoprobe/report/histogram.h"

/* The first message of a stream that timed out. */
struct first_timeout {
    uint64_t offset; /* how much of the echo had come */
    nanos silent_for;
};

/* The first second's messages, to spot a rate limit: it answers all at first, and then none. */
struct first_second {
    uint64_t returned;
    uint64_t lost;
    nanos last_returned_due;
    nanos first_lost_due;
};

/* Starts zeroed. Times count from the start of the sending. */
struct totals {
    uint64_t sent;
    uint64_t returned; /* in time */
    uint64_t late;
    uint64_t lost;
    uint64_t repeated;
    uint64_t reordered;
    uint64_t dropped_by_probe; /* among the lost */
    uint64_t bytes_one_way;    /* with --direction */

    uint64_t connected;
    uint64_t served; /* the connections that have echoed */
    uint64_t failed; /* includes never_served and ended_early */
    uint64_t never_served;
    uint64_t ended_early;

    nanos elapsed; /* until the last echo */
    nanos sending_time;
    nanos busy_time;
    nanos paused;
    nanos furthest_behind; /* how late echoprobe was with a message of --rate */
    bool has_full_window;  /* A stream's window could not grow any further. */
    struct first_timeout first_timeout;
    struct first_second first_second;
    struct histogram latency;
    struct histogram connect_time;
    struct histogram handshake_time;
    struct problem problem;
};

void totals_count_opening(struct totals *, const struct link *);
void totals_count_result(struct totals *, const struct session *, const struct message_result *,
                         nanos started_at);

/* Adds another thread's. */
void totals_merge(struct totals *sum, const struct totals *);
