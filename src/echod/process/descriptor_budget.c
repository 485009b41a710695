#include "echod/process/descriptor_budget.h"

#include "echod/settings/keys.h"
#include "echod/threads/worker.h"
#include "lib/base/descriptors.h"

#include <sys/param.h>

enum {
    /* The standard streams, a base, the signals, the loops' eventfd and the control socket. */
    MAIN_DESCRIPTORS = 9,
    /* For connections that are accepted only to be refused, and for files and requests. */
    RESERVE_MAX = 64,
    SPARE_MIN = 4,
};

long descriptor_budget(const struct listener_set *set, unsigned workers, size_t sockets,
                       struct error *error)
{
    long limit = descriptors_limit();
    long bosses = set->settings->boss_threads;
    long for_threads =
        MAIN_DESCRIPTORS + bosses * LOOP_DESCRIPTORS + (long)workers * WORKER_DESCRIPTORS;
    long needed = for_threads + (long)sockets;
    long spare = limit - needed;
    if (spare >= SPARE_MIN)
        return spare - MIN(RESERVE_MAX, spare / SPARE_MIN);

    const struct listener *largest = NULL;
    listener_set_count_wanted(set, &largest);
    if (for_threads >= (long)sockets || !largest)
        fail(error,
             "worker_threads = %u and boss_threads = %ld need %ld descriptors, but the limit is "
             "%ld; use fewer threads, or raise the limit (ulimit -n, LimitNOFILE=)",
             workers, bosses, needed + SPARE_MIN, limit);
    else
        fail(error,
             "%s: with port = \"%s\", the listeners have %zu sockets and echod needs %ld "
             "descriptors, but the limit is %ld; use fewer ports, or raise the limit (ulimit -n, "
             "LimitNOFILE=)",
             PLACE_OF(largest->settings, "port"), PORTS_TEXT(&largest->settings->port), sockets,
             needed + SPARE_MIN, limit);
    return 0;
}

bool descriptor_budget_check(const struct listener_set *set, unsigned workers, struct error *error)
{
    const struct listener *largest;
    return descriptor_budget(set, workers, listener_set_count_wanted(set, &largest), error) > 0;
}
