/* The UDP sockets of one worker. */
#pragma once

#include "listener/listener_set.h"
#include "listener/server.h"
#include "loop/turn.h"

/* The worker owns it, sets the first three members and zeroes the rest. */
struct udp_context {
    struct loop *loop;
    struct server *server;
    struct turn *turn;
    const struct listener_set *set; /* NULL while no listener has UDP */
    struct event retry;
    struct log_limit shortages;
    char payload[UINT16_MAX];
};

/* On the worker's thread. Lets go of the sockets of the set before, and serves those of this one,
 * which may be NULL. */
void udp_follow(struct udp_context *, const struct listener_set *);
