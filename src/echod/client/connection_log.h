/* The log's lines about one connection or DTLS session. Each names the listener, the client and the
 * id. */
#pragma once

#include "echod/client/server.h"
#include "lib/base/log.h"

/* Logs the record with the listener and the client before its fields, and the id after them. */
void log_connection(const struct accepted_socket *, struct log_record);

void log_opened(const struct accepted_socket *);

struct closing_facts {
    enum close_reason reason;
    nanos opened_at;
    uint64_t received;
    uint64_t sent;
};

/* Check for the debug level first, since this asks the kernel about the socket. */
void log_closed(const struct accepted_socket *, const struct closing_facts *);

/* A TLS error after the handshake. It empties this thread's error queue. */
void log_tls_failure(const struct accepted_socket *);

/* Warns, with errno, that the connection is dropped for lack of memory. */
void log_shortage(const struct accepted_socket *, struct log_limit *);
