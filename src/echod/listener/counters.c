#include "echod/listener/counters.h"

#include "lib/base/memory.h"

#include <stdlib.h>
#include <string.h>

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
