/* A restart under systemd: one process leaves its sockets in the store, and the next takes them. */
#pragma once

#include "listener/listener_set.h"
#include "listener/server.h"

/* The names in the store. Every other passed descriptor comes from socket activation. */
#define STORED_LISTENERS "listeners"
#define STORED_CONNECTIONS "connections"

/* After the loops have ended. */
void handover_leave(const struct listener_set *, const struct server *);

/* For a start that has failed after taking them, so that the next try finds them again. */
void handover_return_sockets(const struct listener_set *);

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
