/* The two transports: plain, and TLS. Neither touches the socket, and OpenSSL works between the
 * worker's buffers. */
#pragma once

#include "echod/stream/connection.h"
#include "lib/tls/session.h"

#include <stdbool.h>
#include <stddef.h>

extern const struct transport plain_transport;

/* Makes TLS the connection's transport, with a session that has yet to shake hands.
 * False: there is no memory, and the connection has ended. */
bool transport_tls_start(struct connection *);

/* NULL for a plain connection. */
SSL *transport_tls_session(const struct connection *);

/* Gives bytes from the wire to the handshake, and says how many of them it used. */
enum tls_result transport_tls_handshake(struct connection *, const char *received, size_t size,
                                        size_t *used);

/* Whether OpenSSL keeps buffers for the connection, in a handshake or within a record. */
bool transport_holds_input(const struct connection *);
