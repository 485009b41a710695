/* A worker is one loop and the connections given to it, which stay with it for life. */
#pragma once

#include "base/log.h"
#include "echo/batch.h"
#include "echo/splice_pipe.h"
#include "listener/listener_set.h"
#include "listener/server.h"
#include "loop/loop.h"
#include "loop/polling.h"

#include <sys/queue.h>

/* Its shared state is a struct server, and its records are struct accepted_socket. */
extern const struct loop_role worker_role;

enum {
    WORKER_DESCRIPTORS = LOOP_DESCRIPTORS + 3, /* the splice pipe and the ring */
    /* The most that a connection reads in one turn, so that a fire hose cannot starve a ping. */
    TURN_SIZE = 128 * 1024,
    /* A turn, with room for a TLS record that an earlier turn began and for record headers. */
    SCRATCH_SIZE = TURN_SIZE + 32 * 1024,
};

/* All connections share these. They hold nothing between callbacks. */
struct scratch {
    char received[TURN_SIZE];
    char text[SCRATCH_SIZE];
    char records[SCRATCH_SIZE];
};

/* For this folder only, on the worker's own thread. */
struct worker {
    struct loop *loop;
    struct server *server;
    struct scratch *scratch;
    struct splice_pipe pipe;
    struct batch batch;
    const struct transfer *fed;     /* only during connection_feed */
    const struct listener_set *set; /* only while it has a UDP socket */
    struct event udp_retry;
    LIST_HEAD(connection_list, connection) connections;
    struct connection_list kept; /* for the next process; the drain does not wait for these */
    struct polling polling;
    uint64_t work; /* callbacks for clients */
    bool is_draining;
    struct log_limit shortages;
};

/* Ends a draining worker once it has nothing to wait for. */
void worker_check_drained(struct worker *);
