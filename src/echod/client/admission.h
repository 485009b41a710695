/* Decides who gets in, and counts those who did. Any thread. */
#pragma once

#include "echod/client/buffer_budget.h"
#include "echod/listener/listener.h"
#include "lib/base/address.h"
#include "lib/base/log.h"

#include <pthread.h>
#include <stdatomic.h>

struct admission {
    atomic_long open;
    atomic_long limit;
    long capacity; /* what the descriptor limit leaves room for; only for the main thread */
    atomic_bool is_limited_by_descriptors;
    atomic_long client_limit;
    pthread_mutex_t clients_lock;
    void *clients; /* a tsearch tree, used only with max_connections_per_client */
    struct log_limit refusals[REFUSAL_COUNT];
};

/* The slots that a connection takes in the connection limits, until it closes. Starts zeroed. */
struct ticket {
    bool has_place;
    bool has_client_place;
};

void admission_init(struct admission *);

/* A lower limit evicts nobody. `capacity` is what the descriptor limit leaves room for. */
void admission_set_limits(struct admission *, const struct settings *, long capacity);

/* Before a reload commits: stops admitting beyond the new capacity. False, with nothing changed, if
 * the capacity shrinks below the connections that are open. */
bool admission_shrink(struct admission *, long capacity);

/* A connection that asks to get in. */
struct applicant {
    const struct listener *listener;
    const struct address *address;
    uint64_t id;
};

/* Each refusal is counted and logged. A connection needs admit_client and admit_connection. One
 * from a proxy needs admit_proxy first, and admit_client once the header has named its client. */
bool admit_proxy(struct admission *, const struct applicant *);
bool admit_client(struct admission *, const struct applicant *, struct ticket *);
bool admit_connection(struct admission *, const struct applicant *, struct ticket *);

/* For a DTLS session, which would add `size` to the account. */
bool admit_memory(struct admission *, const struct applicant *, const struct buffer_account *,
                  long long size);

void admission_release(struct admission *, const struct ticket *, const struct address *client);
