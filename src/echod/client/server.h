/* The state that the main thread, the bosses and the workers share. */
#pragma once

#include "echod/client/admission.h"
#include "echod/client/memory.h"
#include "echod/listener/listener_set.h"
#include "lib/loop/chooser.h"
#include "lib/loop/loop.h"

enum { TURN_BUCKET_COUNT = 10 };

/* The longest turn of each bucket of a histogram. The last is NEVER. */
extern const nanos turn_bucket_limits[TURN_BUCKET_COUNT];

/* What other threads may know of one worker. */
struct worker_gauges {
    _Alignas(CACHE_LINE) atomic_long clients; /* with those still in its pipe */
    /* How long its turns have taken. Only the worker writes these. */
    _Alignas(CACHE_LINE) counter turns[TURN_BUCKET_COUNT];
    counter turn_nanos;
};

struct server {
    struct admission admission;
    struct chooser chooser;
    _Atomic uint64_t last_client_id;
    atomic_long injected_connections;
    struct memory_account memory;

    _Alignas(CACHE_LINE) struct group *workers;
    unsigned worker_count;
    struct worker_gauges *gauges; /* one for each worker */
    atomic_int chooser_kind;
    _Atomic nanos busy_poll;

    struct log_limit handshake_failures;
    struct log_limit proxy_failures;
    struct log_limit shortages;
    struct log_limit evictions;
    struct log_limit drops[DROP_REASON_COUNT];

    /* The main thread sets these before it tells the loops to drain. */
    nanos quiet_period;
    atomic_bool is_handing_over;

    /* Only for the main thread. */
    struct listener_set *listener_set; /* During the start, it has the inherited sockets. */
    struct group *bosses;              /* NULL once a hand-over has freed them */
    struct counter_registry registry;
    nanos started_at;
    uint64_t reloads_succeeded;
    uint64_t reloads_failed;
    bool has_injections; /* since the last reload */
    bool is_stopping;
};

/* On a zeroed server. server_clear is needed either way, and comes after the workers and every
 * listener set are gone. */
bool server_init(struct server *, unsigned worker_count, struct error *);
void server_clear(struct server *);

/* At start and on each reload. `capacity` is what the descriptor limit leaves room for. */
void server_configure(struct server *, const struct settings *, long capacity);

/* How long any loop has gone without answering. Each call asks them again. */
nanos server_longest_stall(const struct server *);

/* Whether any loop has ended on an error. */
bool server_has_failed(const struct server *);

/* Begins a client's record, with a new id. From then on it needs server_dismiss. */
void server_enrol(struct server *, struct client *, struct listener *, const struct address *);

/* Counts the client as that worker's, and no longer as another's. Negative: as nobody's. */
void server_assign(struct server *, struct client *, int worker);

/* Refuses the client while memory is tight. Ask again before a step that takes much of it. */
bool server_admit_to_memory(struct server *, const struct client *);

/* Releases the client's places and its listener. */
void server_dismiss(struct server *, struct client *);

void worker_gauges_add_turn(struct worker_gauges *, nanos length);
