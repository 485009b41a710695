/* The clean end of a connection: the pending bytes, the transport's goodbye, FIN, then a wait for
 * the peer's FIN. Closing with input unread would reset the peer and cost it echoed bytes. */
#pragma once

#include "echo/connection.h"

void closing_begin(struct connection *, enum close_reason);
