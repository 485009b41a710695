/* The facts that `echod --clients` shows. A worker copies them out a few clients at a time, so that
 * even a long list stalls no echo. */
#pragma once

#include "echod/client/server.h"

struct client_facts {
    uint64_t id;
    char listener[LISTENER_NAME_MAX + 1];
    struct address client;
    unsigned worker;
    nanos age;
    uint64_t received;
    uint64_t sent;
    size_t buffered;
    double rtt_ms;           /* negative for DTLS */
    const char *tls_version; /* NULL for a plain connection, and during a handshake */
};

enum { LISTING_SLICE = 128 };

struct listing_slice {
    bool is_first;
    struct client_facts *facts; /* room for LISTING_SLICE of them */
    size_t count;               /* less than LISTING_SLICE in the last slice */
};

/* Adds a row for one client. `session` may be NULL. The caller sets the counts of bytes. */
struct client_facts *listing_add(struct listing_slice *, const struct accepted_socket *,
                                 nanos opened_at, const SSL *session);
