/* A restart keeps each connection whose whole state is its socket and its unsent bytes. */
#pragma once

#include "echod/stream/connection.h"

/* Only during a drain. Decides whether a restart keeps the connection. A kept one goes on serving,
 * and the drain does not wait for it. */
void restart_update(struct connection *);

/* Its arguments last only for the call. False: the connection could not be handed over. */
typedef bool kept_visitor(void *argument, const struct accepted_socket *);

/* Once the worker's loop has ended. A connection for which `visit` is false ends with a reset. */
void restart_visit_kept(struct stream_context *, kept_visitor *visit, void *argument);

/* Goes on with a connection that an earlier process kept, and frees the state. */
void restart_resume(struct connection *, struct kept_state *);
