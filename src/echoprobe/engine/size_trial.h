/* Sends one datagram of a given size, again if need be, and finds out what became of it. */
#pragma once

#include "echoprobe/engine/blocking.h"

enum fate {
    FATE_ECHOED,
    FATE_VANISHED,
    FATE_CUT,     /* Only its start came back. */
    FATE_PROBLEM, /* It came back altered, or the link failed. */
    /* The next three occur only after lone_forbid_fragments. */
    FATE_FRAGMENTED, /* Its echo came in fragments. */
    FATE_REFUSED,    /* A router sent an ICMP error. */
    FATE_TOO_LARGE_HERE,
};

struct lone_sender {
    struct waiter *waiter;
    struct link link;
    bool has_reports; /* The kernel reports ICMP errors and fragments. */
    nanos try_timeout;
    /* The largest payload that would fit, after FATE_CUT, FATE_REFUSED or FATE_TOO_LARGE_HERE. */
    size_t limit;
};

/* Opens the link, and sets `try_timeout` by a first small echo. link_close is needed either way. */
bool lone_open(struct lone_sender *, struct waiter *, struct problem *);

/* The bytes around the payload: IP, UDP and any DTLS. */
size_t lone_overhead(const struct lone_sender *);
size_t lone_payload_max(const struct lone_sender *);

/* Ignores what the kernel has learnt of the path, which may be out of date. */
void lone_forbid_fragments(struct lone_sender *);
void lone_allow_fragments(struct lone_sender *, size_t path_mtu);

/* The problem is set for FATE_PROBLEM and FATE_CUT. */
enum fate lone_send(struct lone_sender *, size_t size, int tries, struct problem *);

/* For a verdict: after the last try, it waits a whole --timeout before it says FATE_VANISHED. */
enum fate lone_send_and_wait(struct lone_sender *, size_t size, int tries, struct problem *);

/* Whether this is the echo of what lone_send sent at some time, which may come late or twice. */
bool lone_is_stale(const struct lone_sender *, const char *bytes, size_t size);
