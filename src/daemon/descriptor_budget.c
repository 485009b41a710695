#include "daemon/descriptor_budget.h"

#include "base/descriptors.h"
#include "worker/worker.h"

#include <sys/param.h>

enum {
    /* The standard streams, a base, the signals, the loops' eventfd and the control socket. */
    MAIN_DESCRIPTORS = 9,
    /* For connections that are accepted only to be refused, and for files and requests. */
    RESERVE_MAX = 64,
    SPARE_MIN = 4,
};

long descriptor_budget(unsigned bosses, unsigned workers, size_t sockets, struct error *error)
{
    long limit = descriptors_limit();
    long needed = MAIN_DESCRIPTORS + (long)bosses * LOOP_DESCRIPTORS +
                  (long)workers * WORKER_DESCRIPTORS + (long)sockets;
    long spare = limit - needed;
    if (spare >= SPARE_MIN)
        return spare - MIN(RESERVE_MAX, spare / SPARE_MIN);
    fail(error,
         "worker_threads = %u and boss_threads = %u need %ld descriptors, but the limit is %ld; "
         "use fewer threads, or raise the limit (ulimit -n, LimitNOFILE=)",
         workers, bosses, needed + SPARE_MIN, limit);
    return 0;
}
