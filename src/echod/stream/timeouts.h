/* handshake_timeout, idle_timeout, and the quiet period of a drain. A time-out judges the client:
 * the time in which its bytes waited for echod never counts against it. */
#pragma once

#include "echod/stream/connection.h"

/* When timeouts_check has next to look. NEVER: no time-out applies. */
nanos timeouts_next(const struct connection *);

/* Ends the connection if one of them has run out. */
void timeouts_check(struct connection *);

/* Call before an opening connection reads. Extends handshake_timeout by the time that its input
 * waited for the worker. */
void timeouts_credit_wait(struct connection *);
