/* TLS as a transport. */
#pragma once

#include "echo/connection.h"
#include "tls/session.h"

/* Makes TLS the connection's transport, with a session that has yet to shake hands. */
bool tls_start(struct connection *);

/* NULL for a plain connection. */
SSL *tls_session_of(const struct connection *);

/* Gives the handshake `received` bytes of the scratch space, and says how many it has taken. */
enum tls_result tls_shake_hands(struct connection *, size_t received, size_t *taken);
