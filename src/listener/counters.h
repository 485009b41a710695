/* What a listener has done. Counters go by the listener's name, so they outlive a reload. */
#pragma once

#include "base/macros.h"
#include "listener/reasons.h"
#include "settings/settings.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

typedef _Atomic uint64_t counter;

/* One worker's share. Only that worker writes it, so it needs no locked instruction. */
struct worker_counters {
    _Alignas(CACHE_LINE) counter received_bytes;
    counter sent_bytes;
    counter accepted;
    counter datagrams;
    counter handshakes_succeeded;
    counter handshakes_failed;
    counter closed[CLOSE_REASON_COUNT];
    counter dropped[DROP_REASON_COUNT];
};

static inline void counter_add(counter *own, uint64_t amount)
{
    atomic_store_explicit(own, atomic_load_explicit(own, memory_order_relaxed) + amount,
                          memory_order_release);
}

struct counters {
    char name[LISTENER_NAME_MAX + 1];
    atomic_uint users;              /* listeners */
    counter refused[REFUSAL_COUNT]; /* any thread adds to these */
    TAILQ_ENTRY(counters) link;
    struct worker_counters by_worker[];
};

/* For the main thread only. */
struct counter_registry {
    TAILQ_HEAD(, counters) all;
    unsigned worker_count;
};

void counter_registry_init(struct counter_registry *, unsigned worker_count);

/* The counters of that name, with one more user. NULL without memory. */
struct counters *counter_registry_use(struct counter_registry *, const char *name);

/* Frees those whose listener and connections are all gone. */
void counter_registry_prune(struct counter_registry *);
