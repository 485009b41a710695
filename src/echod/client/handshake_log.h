/* Counts and logs the end of a TLS or DTLS handshake. For the worker that served it. */
#pragma once

#include "echod/client/server.h"
#include "lib/tls/evidence.h"

void handshake_log_success(const struct client *, SSL *, const struct tls_evidence *);

/* `failure` is from tls_diagnose, or NULL for a handshake that was cut short for `reason`. */
void handshake_log_failure(struct server *, const struct client *, SSL *,
                           const struct tls_evidence *, const char *failure, enum close_reason);

/* The client asked for a second handshake, and was told no. */
void handshake_log_renegotiation(struct server *, const struct client *);

/* A hello that offers only DTLS 1.3, which no session follows. */
void handshake_log_dtls_1_3(struct server *, const struct listener *, const struct address *client);
