/* One round of echoprobe idle: many new connections, each silent for its own time. */
#pragma once

#include "echoprobe/engine/session.h"
#include "echoprobe/report/report.h"

struct idle_trial {
    struct session session;
    nanos silence;   /* what is to be tried; afterwards, what passed or failed */
    bool is_control; /* It talks four times within its `silence`, and so should never fail. */
    enum {
        IDLE_WARMING_UP,
        IDLE_PAUSING,
        IDLE_SILENT,
        IDLE_ASKING,
        IDLE_PASSED,
        IDLE_FAILED
    } state;
    const char *ending; /* of a failed one, as the result names it */
    nanos quiet_since;
    nanos warm_at; /* Until then it talks, with short pauses. */
    int echoes;    /* since then */
    int retries;
    char greeting[GREETING_KEPT];
};

struct idle_round {
    struct run *run;
    struct idle_trial *trials;
    long count;
    bool waits_for_all; /* Otherwise a failure makes the longer trials pointless, and ends them. */
    json_t *event; /* The round takes it, and reports it at the first echo, so that a dead server
                      gets no heading. */
    nanos began_at;
    nanos shortest_failure;
    bool has_seen_loss; /* In this round or an earlier one, a datagram had to be sent again. */
};

/* The caller zeroes each trial, and sets its `silence` and `is_control`. A problem that is no limit
 * on silence fails the run, and ends the round. */
void idle_round_run(struct idle_round *);
