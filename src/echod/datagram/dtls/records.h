/* The datagrams of a socket with DTLS: the cookie exchange, the handshakes, and then the payload.
 * Reading is cheap and a handshake is not, so a session that is open is served at once, and the
 * datagrams of a handshake wait for its turn. */
#pragma once

#include "echod/datagram/context.h"

void dtls_receive(struct datagram_context *, const struct listener_entry *,
                  const struct datagram *);

/* Gives one waiting handshake its turn. False: none waits. */
bool dtls_serve_handshake(struct datagram_context *);
