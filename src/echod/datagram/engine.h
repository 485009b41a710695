/* All the UDP sockets of one worker. It watches them, and gives each ready one a turn: a batch
 * of datagrams in, and their replies out. */
#pragma once

#include "echod/datagram/context.h"

/* Stops watching the previous set's sockets, and serves this one's. The set may be NULL. */
void engine_follow(struct datagram_context *, const struct listener_set *);

/* For a stop: closes the worker's sockets, so that clients are refused and not ignored. */
void engine_close_sockets(struct datagram_context *);

/* After engine_follow with NULL. */
void engine_clear(struct datagram_context *);

bool engine_has_work(const struct datagram_context *);

/* Serves the ready sockets in turn, a batch each, and then the DTLS handshakes. Each of the two
 * gets `budget`. */
void engine_serve(struct datagram_context *, nanos budget);
