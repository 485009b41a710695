/* Sends one datagram of a given size, again if need be, and finds out what became of it. */
#pragma once

#include "echoprobe/engine/blocking.h"

enum trial_result {
    TRIAL_ECHOED,
    TRIAL_VANISHED,
    TRIAL_CUT,     /* Only its start came back. */
    TRIAL_PROBLEM, /* It came back altered, or the link failed. */
    /* The next three occur only after size_trial_forbid_fragments. */
    TRIAL_FRAGMENTED, /* Its echo came in fragments. */
    TRIAL_REFUSED,    /* A router sent an ICMP error. */
    TRIAL_TOO_LARGE_HERE,
};

struct size_trial {
    struct session session;
    nanos try_timeout;
    /* The largest payload that would fit, after TRIAL_CUT, TRIAL_REFUSED or TRIAL_TOO_LARGE_HERE.
     * With a cipher that pads, it can be a little off. */
    size_t limit;
};

/* Opens the session, and sets `try_timeout` by a first small echo. session_close is needed either
 * way. */
bool size_trial_open(struct size_trial *, struct reactor *, struct problem *);

size_t size_trial_payload_max(const struct size_trial *);

/* Of the last one that was sent, with its IP, UDP and any DTLS headers. */
size_t size_trial_packet_size(const struct size_trial *);

/* Ignores what the kernel has learnt of the path, which may be out of date. */
void size_trial_forbid_fragments(struct size_trial *);
void size_trial_allow_fragments(struct size_trial *, size_t path_mtu);

/* The problem is set for TRIAL_PROBLEM and TRIAL_CUT. */
enum trial_result size_trial_send(struct size_trial *, size_t size, int tries, struct problem *);

/* For a verdict: after the last try, it waits a whole --timeout before it says TRIAL_VANISHED. */
enum trial_result size_trial_send_and_wait(struct size_trial *, size_t size, int tries,
                                           struct problem *);

/* Whether this is the echo of what was sent at some time, which may come late or twice. */
bool size_trial_is_stale(const struct size_trial *, const char *bytes, size_t size);
