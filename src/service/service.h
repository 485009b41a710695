/* What the main thread, the bosses and the workers share, and how a connection passes between. */
#pragma once

#include "loop/chooser.h"
#include "loop/group.h"
#include "service/admission.h"
#include "service/profile.h"

struct service {
    struct admission admission;
    struct chooser chooser;
    struct group *workers;
    unsigned worker_count;
    struct load *loads;
    atomic_int chooser_kind;
    _Atomic nanos busy_poll;
    struct ledger ledger;
    struct log_limit handshake_failures;
    struct log_limit drops[DROP_REASON_COUNT];

    /* Set before the loops are told to drain. */
    nanos quiet_period;
    atomic_bool is_handing_over;
};

/* What a connection brings from an earlier process. */
struct history {
    uint64_t echoed;
    nanos opened_at;
    const char *owed;
    size_t owed_size;
};

/* The record in a worker's inbox. It owns a descriptor, a reference and a place in admission. */
struct arrival {
    int fd;
    struct address client;
    int16_t worker; /* negative until it is placed */
    struct ticket ticket;
    struct profile *profile;
    struct history *history; /* one allocation, or NULL */
};

/* On a zeroed service. service_clear is needed either way, and comes after the workers and every
 * roster are gone. */
bool service_init(struct service *, unsigned worker_count, struct error *);
void service_clear(struct service *);

/* At start and on each reload. `capacity` is what the descriptor limit leaves room for. */
void service_configure(struct service *, const struct settings *, long capacity);

/* Takes the descriptor and the history, if any. False: it was refused, and is closed. */
bool service_admit(struct service *, struct arrival *, int fd, const struct address *client,
                   struct profile *, struct history *);

/* Posts to the chosen worker or, if its pipe is full, the next. False: the caller still owns it. */
bool service_place(struct service *, struct arrival *);

/* The one way out for all that an arrival owns. */
void service_dismiss(struct service *, const struct arrival *);

/* The connections of one worker, with those still in its pipe. */
long service_load(const struct service *, unsigned worker);
