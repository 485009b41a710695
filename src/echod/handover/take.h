/* The second half of a restart under systemd: takes what the process before left in the store. */
#pragma once

#include "echod/client/server.h"
#include "echod/listener/listener_set.h"

/* What systemd passed. Starts zeroed. */
struct inheritance {
    struct listener_set *sockets; /* activated and stored, without listeners */
    char **names;
    int count;
};

/* Takes the listening sockets. The connections stay stored, in case start-up fails. */
bool handover_take_sockets(struct inheritance *, struct error *);

/* Gives the connections to the workers, and empties the store. */
void handover_take_connections(struct inheritance *, struct listener_set *, struct server *);

/* Closes the sockets that no listener has claimed. */
void handover_clear(struct inheritance *);
