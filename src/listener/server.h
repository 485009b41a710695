/* What the main thread, the bosses and the workers share, and how a connection passes between. */
#pragma once

#include "listener/admission.h"
#include "listener/listener.h"
#include "loop/chooser.h"
#include "loop/group.h"

struct server {
    struct admission admission;
    struct chooser chooser;
    struct group *workers;
    unsigned worker_count;
    struct load *loads;
    atomic_int chooser_kind;
    _Atomic nanos busy_poll;
    struct counter_registry registry;
    struct log_limit handshake_failures;
    struct log_limit drops[DROP_REASON_COUNT];

    /* Set before the loops are told to drain. */
    nanos quiet_period;
    atomic_bool is_handing_over;
};

/* What a connection brings from an earlier process. */
struct handover_state {
    uint64_t echoed;
    nanos opened_at;
    const char *unsent;
    size_t unsent_size;
};

/* The record in a worker's inbox. It owns a descriptor, a reference and a place in admission. */
struct accepted_socket {
    int fd;
    struct address client;
    int16_t worker; /* negative until it is placed */
    struct ticket ticket;
    struct listener *listener;
    struct handover_state *handover; /* one allocation, or NULL */
};

/* On a zeroed server. server_clear is needed either way, and comes after the workers and every
 * listener set are gone. */
bool server_init(struct server *, unsigned worker_count, struct error *);
void server_clear(struct server *);

/* At start and on each reload. `capacity` is what the descriptor limit leaves room for. */
void server_configure(struct server *, const struct settings *, long capacity);

/* Takes the descriptor and the history, if any. False: it was refused, and is closed. */
bool server_admit(struct server *, struct accepted_socket *, int fd, const struct address *client,
                  struct listener *, struct handover_state *);

/* Posts to the chosen worker or, if its pipe is full, the next. False: the caller still owns it. */
bool server_place(struct server *, struct accepted_socket *);

/* The one way out for all that an accepted socket owns. */
void server_dismiss(struct server *, const struct accepted_socket *);

/* The connections of one worker, with those still in its pipe. */
long server_load(const struct server *, unsigned worker);
