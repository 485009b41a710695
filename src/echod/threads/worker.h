/* A worker is one loop, with the connections and UDP sockets that it serves for all their life. */
#pragma once

#include "echod/listener/listener_set.h"
#include "echod/stream/restart.h"
#include "echod/stream/streams.h"
#include "lib/loop/loop.h"

/* Its shared state is a struct server, and the records in its inbox are struct accepted_socket. */
extern const struct loop_role worker_role;

/* The extra descriptor is the timerfd. */
enum { WORKER_DESCRIPTORS = LOOP_DESCRIPTORS + STREAM_DESCRIPTORS + 1 };

/* The main thread. Returns once every worker has stopped using `before`, which may be NULL. */
void workers_follow(const struct server *, const struct listener_set *before,
                    struct listener_set *);

enum { LISTING_SLICE = 128 };

struct listing_slice {
    bool is_first;
    struct client_facts *facts;
    size_t count;
};

/* Any other thread. Waits for the worker's next turn. A worker that has ended lists nothing. */
void worker_list(struct loop *worker, struct listing_slice *);

/* Only once the worker has ended. */
void worker_visit_kept(struct loop *worker, kept_visitor *, void *context);
