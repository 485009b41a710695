/* The opening state: leads a new connection through the steps that its listener asks for. */
#pragma once

#include "echod/stream/connection.h"

/* Gives bytes from the wire to the current step, and to those after it as each is done. After the
 * last, the connection is serving. Returns how many of the bytes the steps used. */
size_t opening_push(struct connection *, const char *bytes, size_t size);

/* Whether the current step, or one that the same bytes may reach, has to wait for its turn. */
bool opening_is_costly(const struct connection *);

/* Frees all that the steps hold, also if they have not finished. It may be called again. */
void opening_leave(struct connection *);

/* For a connection whose steps an earlier process has taken. */
void opening_skip(struct connection *);
