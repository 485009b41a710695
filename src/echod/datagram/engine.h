/* All the UDP sockets of one worker. It watches them, and gives each ready one a turn: a batch
 * of datagrams in, and their replies out. */
#pragma once

#include "echod/datagram/context.h"

/* Serves the worker's sockets of this set. Those that the set drops are closed, after what waits in
 * them is answered. NULL, for a stop, closes all, so that clients are refused and not ignored. */
void engine_follow(struct datagram_context *, const struct listener_set *);

/* Stops serving, and leaves the sockets open. */
void engine_leave(struct datagram_context *);

/* After engine_leave. */
void engine_clear(struct datagram_context *);

bool engine_has_work(const struct datagram_context *);

/* Serves the ready sockets in turn, a batch each, and then the DTLS handshakes. Each of the two
 * gets `budget`. */
void engine_serve(struct datagram_context *, nanos budget);

/* Starts the random numbers of a listener's sockets again, or with NULL those of all. */
void engine_seed_faults(struct datagram_context *, const char *listener_name);
