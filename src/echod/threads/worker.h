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

/* On a worker's thread, with its state: switches to the UDP sockets of this set. */
void worker_follow(void *state, const struct listener_set *);

/* The main thread. Calls `done` there, later, with the clients in the order of their ids, or with
 * NULL if memory ran out. A worker lists a few in each turn, so that no echo is held up. */
typedef void listing_handler(void *context, const struct client_facts *const *, size_t count);
void workers_list_clients(const struct server *, listing_handler *done, void *context);

/* Only once the worker has ended. */
void worker_visit_kept(struct loop *worker, kept_visitor *, void *context);

/* On a worker's thread, with its state: gives the order to a few of its clients, so that no echo
 * is held up. False: call it again. */
bool worker_pass_on_order(void *state, struct fault_order *, bool is_first_call);
unsigned worker_index(const void *state);
