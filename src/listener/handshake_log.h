/* Counts and logs the end of a TLS or DTLS handshake. For the worker that served it. */
#pragma once

#include "listener/server.h"
#include "tls/evidence.h"

void handshake_log_success(const struct accepted_socket *, SSL *, const struct tls_evidence *);

/* `failure` is from tls_diagnose, or NULL for a handshake that was cut short for `reason`. */
void handshake_log_failure(struct server *, const struct accepted_socket *, SSL *,
                           const struct tls_evidence *, const char *failure, enum close_reason);
