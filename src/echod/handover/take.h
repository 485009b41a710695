/* The second half of a restart under systemd: takes what the process before left in the store. */
#pragma once

#include "echod/client/server.h"
#include "echod/listener/listener_set.h"

/* What systemd passed. Starts zeroed. */
struct inheritance {
    char **names;
    int count;
};

/* Adds the listening sockets, activated and stored, to an empty set. The connections stay stored,
 * in case the start fails. */
bool handover_take_sockets(struct inheritance *, struct listener_set *, struct error *);

/* Gives the connections to the workers, and empties the store and the inheritance. The server
 * still has the set of handover_take_sockets. */
void handover_take_connections(struct inheritance *, struct listener_set *, struct server *);

void handover_clear(struct inheritance *);
