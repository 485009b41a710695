#include "service/counters.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

void ledger_init(struct ledger *ledger, unsigned worker_count)
{
    TAILQ_INIT(&ledger->all);
    ledger->worker_count = worker_count;
}

struct counters *ledger_use(struct ledger *ledger, const char *name)
{
    struct counters *counters;
    TAILQ_FOREACH (counters, &ledger->all, link)
        if (strcmp(counters->name, name) == 0)
            break;
    if (!counters) {
        counters =
            calloc_aligned(1, sizeof *counters + ledger->worker_count * sizeof(struct tally));
        if (!counters)
            return NULL;
        snprintf(counters->name, sizeof counters->name, "%s", name);
        TAILQ_INSERT_TAIL(&ledger->all, counters, link);
    }
    atomic_fetch_add(&counters->users, 1);
    return counters;
}

void ledger_prune(struct ledger *ledger)
{
    struct counters *next;
    for (struct counters *each = TAILQ_FIRST(&ledger->all); each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->users == 0) {
            TAILQ_REMOVE(&ledger->all, each, link);
            free(each);
        }
    }
}
