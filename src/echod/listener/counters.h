/* What each listener has done, and the reasons why something ended or was turned away, which the
 * log and the metrics share. Counters go by the listener's name, so they outlive a reload. */
#pragma once

#include "echod/settings/settings.h"
#include "lib/base/list.h"
#include "lib/base/macros.h"

#include <stdatomic.h>
#include <stdint.h>

enum close_reason {
    CLOSED_EOF,
    CLOSED_RESET,
    CLOSED_ERROR,
    CLOSED_IDLE_TIMEOUT,
    CLOSED_HANDSHAKE_TIMEOUT,
    CLOSED_TLS_ERROR,
    CLOSED_PROXY_ERROR,
    CLOSED_REFUSED,
    CLOSED_CLOSE_AFTER,
    CLOSED_CLOSE_ON,
    CLOSED_SHUTDOWN,
    CLOSED_SHUTDOWN_TIMEOUT,
    CLOSED_HANDED_OVER,
    CLOSED_COMPLETED,
    CLOSED_MEMORY,
    CLOSED_EVICTED,
    CLOSED_DROPPED,
    CLOSE_REASON_COUNT
};

/* Each but the last is named after its setting. */
enum refusal {
    REFUSED_MAX_CONNECTIONS,
    REFUSED_MAX_CONNECTIONS_PER_CLIENT,
    REFUSED_ALLOW,
    REFUSED_DENY,
    REFUSED_PROXY_TRUSTED,
    REFUSED_MAX_BUFFER_MIB,
    REFUSED_MEMORY,
    REFUSAL_COUNT
};

enum drop_reason {
    DROPPED_ALLOW,
    DROPPED_DENY,
    DROPPED_NOT_LOCAL,
    DROPPED_UDP_RATE,
    DROPPED_BROADCAST,
    DROPPED_LOW_SOURCE_PORT,
    DROPPED_OWN_SOURCE_PORT,
    DROPPED_SEND_FAILED,
    DROPPED_SOCKET_FULL,
    DROPPED_KERNEL,
    DROPPED_UDP_LOSS,
    DROPPED_MAX_BUFFER_MIB,
    DROPPED_MEMORY,
    DROPPED_DTLS_INVALID,
    DROP_REASON_COUNT,
    NOT_DROPPED = DROP_REASON_COUNT
};

enum handshake_result { HANDSHAKE_SUCCEEDED, HANDSHAKE_FAILED, HANDSHAKE_RESULT_COUNT };

extern const char *const handshake_result_names[HANDSHAKE_RESULT_COUNT];
extern const char *const close_reason_names[CLOSE_REASON_COUNT];
extern const char *const refusal_names[REFUSAL_COUNT];
extern const char *const drop_reason_names[DROP_REASON_COUNT];

typedef _Atomic uint64_t counter;

/* For a counter that only one thread writes, which therefore needs no locked instruction. */
static inline void counter_add(counter *own, uint64_t amount)
{
    atomic_store_explicit(own, atomic_load_explicit(own, memory_order_relaxed) + amount,
                          memory_order_release);
}

/* One worker's share of a listener's counters. Only that worker writes it; a scrape sums them. */
struct worker_counters {
    _Alignas(CACHE_LINE) counter received_bytes;
    counter sent_bytes;
    counter accepted;
    counter datagrams;
    counter handshakes[HANDSHAKE_RESULT_COUNT];
    counter closed[CLOSE_REASON_COUNT];
    counter dropped[DROP_REASON_COUNT];
};

/* A listener's part of the account of memory. */
struct memory_share {
    atomic_llong held;
    atomic_long holders;
};

struct counters {
    char name[LISTENER_NAME_MAX + 1];
    atomic_uint users;              /* listeners of this name, and holders of memory */
    counter refused[REFUSAL_COUNT]; /* Any thread adds to these, with atomic_fetch_add. */
    struct memory_share memory;
    struct list_link link;
    /* NULL until that worker has served the listener, so that unused pairs cost no memory. */
    struct worker_counters *_Atomic by_worker[];
};

/* For that worker's own thread. NULL without memory. */
struct worker_counters *counters_of_worker(struct counters *, unsigned worker);

/* The counters of all listeners. For the main thread only. */
struct counter_registry {
    struct list all;
    unsigned worker_count;
};

void counter_registry_init(struct counter_registry *, unsigned worker_count);

/* The counters of that name, with one more user. NULL without memory. */
struct counters *counter_registry_use(struct counter_registry *, const char *name);

/* Frees the counters whose listener and connections are all gone. */
void counter_registry_prune(struct counter_registry *);
