/* The closing state. The connection sends what it still holds, then close_notify and FIN, and
 * lingers: closing a socket with unread input would reset the client and cost it echoed bytes. */
#pragma once

#include "echod/stream/connection.h"

/* Goes as far toward the closed state as it can now. */
void closing_advance(struct connection *);

/* The kernel has all of the output, and the connection only waits for it to arrive. */
static inline bool closing_is_lingering(const struct connection *connection)
{
    return connection->timing && connection->timing->lingering_since;
}
