/* Decides who gets in, and counts those who did. Any thread. */
#pragma once

#include "base/address.h"
#include "base/log.h"
#include "listener/listener.h"

#include <pthread.h>
#include <stdatomic.h>

struct admission {
    atomic_long open;
    atomic_long limit;
    atomic_bool is_limited_by_descriptors;
    atomic_long client_limit;
    pthread_mutex_t clients_lock;
    void *clients; /* a tsearch tree, used only while there is a limit for each */
    struct log_limit refusals[REFUSAL_COUNT];
};

/* What a connection holds of the limits. Starts zeroed. */
struct ticket {
    bool has_place;
    bool has_client_place;
};

void admission_init(struct admission *);

/* A lower limit evicts nobody. `capacity` is what the descriptor limit leaves room for. */
void admission_set_limits(struct admission *, const struct settings *, long capacity);

/* Each refusal is counted and logged. A connection needs admit_client and admit_connection; one
 * from a proxy needs admit_proxy, and its client is judged once the header has named it. */
bool admit_proxy(struct admission *, const struct listener *, const struct address *peer);
bool admit_client(struct admission *, const struct listener *, const struct address *client,
                  struct ticket *);
bool admit_connection(struct admission *, const struct listener *, const struct address *client,
                      struct ticket *);

void admission_release(struct admission *, const struct ticket *, const struct address *client);
