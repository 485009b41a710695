/* A restart keeps each connection whose whole state is its socket and the bytes owed to it. */
#pragma once

#include "echo/connection.h"

/* During a hand-over, takes such a connection out of the drain. It goes on echoing. */
bool keep_if_possible(struct connection *);

/* Once the worker's loop has ended. The arguments of `visit` last only for that call. */
void keep_list(const struct worker *,
               void (*visit)(void *context, const struct accepted_socket *,
                             const struct handover_state *),
               void *context);

/* Goes on with a connection that an earlier process kept. */
void keep_resume(struct connection *);
