#include "echod/listener/counters.h"

#include "lib/base/allocation.h"

#include <stdlib.h>
#include <string.h>

const char *const close_reason_names[CLOSE_REASON_COUNT] = {
    [CLOSED_EOF] = "eof",
    [CLOSED_RESET] = "reset",
    [CLOSED_ERROR] = "error",
    [CLOSED_IDLE_TIMEOUT] = "idle_timeout",
    [CLOSED_HANDSHAKE_TIMEOUT] = "handshake_timeout",
    [CLOSED_TLS_ERROR] = "tls_error",
    [CLOSED_PROXY_ERROR] = "proxy_error",
    [CLOSED_REFUSED] = "refused",
    [CLOSED_CLOSE_AFTER] = "close_after",
    [CLOSED_CLOSE_ON] = "close_on",
    [CLOSED_SHUTDOWN] = "shutdown",
    [CLOSED_SHUTDOWN_TIMEOUT] = "shutdown_timeout",
    [CLOSED_HANDED_OVER] = "handed_over",
    [CLOSED_COMPLETED] = "completed",
    [CLOSED_MEMORY] = "memory",
    [CLOSED_EVICTED] = "evicted",
    [CLOSED_DROPPED] = "dropped",
};

const char *const refusal_names[REFUSAL_COUNT] = {
    [REFUSED_MAX_CONNECTIONS] = "max_connections",
    [REFUSED_MAX_CONNECTIONS_PER_CLIENT] = "max_connections_per_client",
    [REFUSED_ALLOW] = "allow",
    [REFUSED_DENY] = "deny",
    [REFUSED_PROXY_TRUSTED] = "proxy_trusted",
    [REFUSED_MAX_BUFFER_MIB] = "max_buffer_mib",
    [REFUSED_MEMORY] = "memory",
};

const char *const drop_reason_names[DROP_REASON_COUNT] = {
    [DROPPED_ALLOW] = "allow",
    [DROPPED_DENY] = "deny",
    [DROPPED_NOT_LOCAL] = "not_local",
    [DROPPED_UDP_RATE] = "udp_rate",
    [DROPPED_BROADCAST] = "broadcast",
    [DROPPED_LOW_SOURCE_PORT] = "low_source_port",
    [DROPPED_OWN_SOURCE_PORT] = "own_source_port",
    [DROPPED_SEND_FAILED] = "send_failed",
    [DROPPED_SOCKET_FULL] = "socket_full",
    [DROPPED_KERNEL] = "kernel",
    [DROPPED_UDP_LOSS] = "udp_loss",
    [DROPPED_MAX_BUFFER_MIB] = "max_buffer_mib",
    [DROPPED_MEMORY] = "memory",
    [DROPPED_DTLS_INVALID] = "dtls_invalid",
};

const char *const handshake_result_names[HANDSHAKE_RESULT_COUNT] = { "success", "failure" };

struct worker_counters *counters_of_worker(struct counters *counters, unsigned worker)
{
    if (!counters->by_worker[worker])
        counters->by_worker[worker] = calloc_aligned(1, sizeof(struct worker_counters));
    return counters->by_worker[worker];
}

void counter_registry_init(struct counter_registry *registry, unsigned worker_count)
{
    registry->worker_count = worker_count;
}

struct counters *counter_registry_use(struct counter_registry *registry, const char *name)
{
    struct counters *counters = list_first(&registry->all, counters);
    while (counters && strcmp(counters->name, name) != 0)
        counters = list_next(counters, counters);
    if (!counters) {
        counters = calloc(1, sizeof *counters + registry->worker_count * sizeof(void *));
        if (!counters)
            return NULL;
        snprintf(counters->name, sizeof counters->name, "%s", name);
        list_append(&registry->all, &counters->link);
    }
    atomic_fetch_add(&counters->users, 1);
    return counters;
}

void counter_registry_prune(struct counter_registry *registry)
{
    LIST_FOR_EACH (each, counters, &registry->all) {
        if (each->users == 0) {
            list_remove(&registry->all, &each->link);
            for (unsigned i = 0; i < registry->worker_count; i++)
                free(each->by_worker[i]);
            free(each);
        }
    }
}
