/* The state that the main thread, the bosses and the workers share, and how an accepted socket
 * passes from a boss to a worker. */
#pragma once

#include "echod/client/admission.h"
#include "echod/client/buffer_budget.h"
#include "echod/listener/counters.h"
#include "echod/listener/listener.h"
#include "lib/base/clock.h"
#include "lib/loop/chooser.h"
#include "lib/loop/loop.h"

enum { TURN_BUCKET_COUNT = 10 };

/* The longest turn of each bucket. The last is NEVER. */
extern const nanos turn_bucket_limits[TURN_BUCKET_COUNT];

/* How long one worker's turns have taken. Only that worker writes it. */
struct turn_histogram {
    counter buckets[TURN_BUCKET_COUNT];
    counter total_nanos;
};

void turn_histogram_add(struct turn_histogram *, nanos length);

/* What other threads may know of one worker. The bosses write the first cache line too. */
struct worker_gauges {
    _Alignas(CACHE_LINE) atomic_long connections; /* with those still in its pipe */
    _Alignas(CACHE_LINE) struct buffer_account buffers;
    struct turn_histogram turns;
};

struct server {
    struct admission admission;
    struct chooser chooser;
    _Atomic uint64_t last_connection_id;
    struct buffer_budget buffer_budget;
    _Alignas(CACHE_LINE) struct group *workers;
    unsigned worker_count;
    struct worker_gauges *gauges; /* one for each worker */
    atomic_int chooser_kind;
    _Atomic nanos busy_poll;
    struct counter_registry registry;
    struct log_limit handshake_failures;
    struct log_limit proxy_failures;
    struct log_limit drops[DROP_REASON_COUNT];

    /* The main thread sets these before it tells the loops to drain. */
    nanos quiet_period;
    atomic_bool is_handing_over;
};

/* What a connection carries from one process to the next in a restart. */
struct handover_state {
    const struct service *service; /* It stays the same even if the listener's has changed. */
    uint64_t received;
    uint64_t sent;
    nanos opened_at;
    const char *unsent;
    size_t unsent_size;
};

/* The record in a worker's inbox. It owns the descriptor, a reference to the listener, and a
 * place within the connection limits. */
struct accepted_socket {
    int fd; /* negative for a DTLS session */
    struct address client;
    int16_t worker; /* negative until it is placed */
    struct ticket ticket;
    uint64_t id;
    struct listener *listener;
    struct handover_state *handover; /* one allocation; NULL for a new connection */
};

/* On a zeroed server. server_clear is needed either way, and comes after the workers and every
 * listener set are gone. */
bool server_init(struct server *, unsigned worker_count, struct error *);
void server_clear(struct server *);

/* At start and on each reload. `capacity` is what the descriptor limit leaves room for. */
void server_configure(struct server *, const struct settings *, long capacity);

/* Fills the record, which takes the descriptor and any hand-over state, and checks the limits and
 * the access lists. False: the client was refused, and its socket is closed. */
bool server_admit(struct server *, struct accepted_socket *, int fd, const struct address *client,
                  struct listener *, struct handover_state *);

/* Posts each of up to INBOX_BATCH_MAX records to its chosen worker or, if that one's pipe is full,
 * to the next. Returns how many found every pipe full: the caller still owns those, which are now
 * the first of the batch. */
size_t server_place(struct server *, struct accepted_socket *batch, size_t count);

/* Counts the record as that worker's. A DTLS session needs only this, since it begins there. */
void server_keep(struct server *, struct accepted_socket *, unsigned worker);

/* Closes the socket, and releases all else that the record owns. */
void server_dismiss(struct server *, const struct accepted_socket *);

long server_load(const struct server *, unsigned worker);
