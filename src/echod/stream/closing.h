/* How a connection comes to its end: the time-outs, and the delivery of what it still owes the
 * client. */
#pragma once

#include "echod/stream/connection.h"

/* Goes as far toward the closed state as it can now. */
void closing_advance(struct connection *);

/* The kernel has all of the output, and the connection only waits for it to arrive. */
static inline bool closing_is_lingering(const struct connection *connection)
{
    return connection->timing && connection->timing->lingering_since;
}

/* When timeouts_check has next to look. NEVER: no time-out applies. */
nanos timeouts_next(const struct connection *);

/* Ends the connection if one of them has run out. */
void timeouts_check(struct connection *);

/* Call before an opening connection reads. Extends handshake_timeout by the time that its input
 * waited for the worker. */
void timeouts_credit_wait(struct connection *);
