/* Decides who gets in, and counts those who did. Any thread. */
#pragma once

#include "echod/client/client.h"

#include <pthread.h>

struct admission {
    atomic_long open;
    atomic_long limit;
    long capacity; /* what the descriptor limit leaves room for; only for the main thread */
    atomic_bool is_limited_by_descriptors;
    atomic_long address_limit;

    pthread_mutex_t addresses_lock;
    void *addresses; /* a tsearch tree, used only with max_connections_per_client */

    struct log_limit refusals[REFUSAL_COUNT];
};

void admission_init(struct admission *);

/* A lower limit evicts nobody. `capacity` is what the descriptor limit leaves room for. */
void admission_set_limits(struct admission *, const struct settings *, long capacity);

/* Before a reload commits: stops admitting beyond the new capacity. False, with nothing changed, if
 * the capacity shrinks below the connections that are open. */
bool admission_shrink(struct admission *, long capacity);

/* Counts and logs that the client is turned away. Returns false. */
bool admission_refuse(struct admission *, const struct client *, enum refusal);

/* Each of these refuses a client that fails it. A client needs admit_address and admit_to_place.
 * One from a proxy needs admit_proxy first, and admit_address once the header has named it. */
bool admit_proxy(struct admission *, const struct client *);
bool admit_address(struct admission *, struct client *);
bool admit_to_place(struct admission *, struct client *);

/* Frees the places that the client has. */
void admission_release(struct admission *, const struct client *);
