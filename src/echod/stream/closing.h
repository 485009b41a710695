/* How a connection comes to its end: the time-outs, and the delivery of what it still owes the
 * client. */
#pragma once

#include "echod/stream/connection.h"

/* Goes as far toward the closed state as it can now. The connection sends what it still holds, then
 * close_notify and FIN, and lingers: closing a socket with unread input would reset the client and
 * cost it echoed bytes. */
void closing_advance(struct connection *);

/* The time-outs are handshake_timeout, idle_timeout, and the quiet period of a drain. They judge
 * the client: the time in which its bytes waited for echod never counts against it. */

/* When timeouts_check has next to look. NEVER: no time-out applies. */
nanos timeouts_next(const struct connection *);

/* Ends the connection if one of them has run out. */
void timeouts_check(struct connection *);

/* Call before an opening connection reads. Extends handshake_timeout by the time that its input
 * waited for the worker. */
void timeouts_credit_wait(struct connection *);
