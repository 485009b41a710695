/* The first half of a restart under systemd: leaves the sockets in its store for the next process.
 */
#pragma once

#include "echod/client/server.h"
#include "echod/listener/listener_set.h"

/* After the loops have ended. It needs four free descriptors. */
void handover_leave(const struct listener_set *, const struct server *);

/* For a start that has failed after taking the sockets, so that the next try finds them again. */
void handover_return_sockets(const struct listener_set *);
