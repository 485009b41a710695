/* A restart keeps each connection whose whole state is its socket and its unsent bytes. */
#pragma once

#include "echod/stream/connection.h"

/* Only during a drain. Decides whether a restart keeps the connection. A kept one goes on serving,
 * and the drain does not wait for it. */
void handover_update(struct connection *);

/* Its arguments last only for the call. False: the connection could not be handed over. */
typedef bool handover_visitor(void *argument, const struct accepted_socket *,
                              const struct handover_state *);

/* Once the worker's loop has ended. A connection for which `visit` is false ends with a reset. */
void handover_visit_kept(struct stream_context *, handover_visitor *visit, void *argument);

/* Goes on with a connection that an earlier process kept. */
void handover_resume(struct connection *);
