#include "service/service.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct load {
    _Alignas(CACHE_LINE) atomic_long connections;
};

bool service_init(struct service *service, unsigned worker_count, struct error *error)
{
    service->worker_count = worker_count;
    chooser_init(&service->chooser, worker_count);
    service->loads = calloc_aligned(worker_count, sizeof *service->loads);
    return service->loads || fail_memory(error);
}

void service_clear(struct service *service)
{
    group_free(service->workers);
    free(service->loads);
}

bool service_admit(struct service *service, struct arrival *arrival, int fd,
                   const struct address *client, struct profile *profile)
{
    if (!admission_enter(&service->admission, profile, client)) {
        close(fd);
        return false;
    }
    /* The padding travels through the pipe too. */
    memset(arrival, 0, sizeof *arrival);
    arrival->fd = fd;
    arrival->client = *client;
    arrival->worker = -1;
    arrival->profile = profile_retain(profile);
    return true;
}

bool service_place(struct service *service, struct arrival *arrival)
{
    unsigned chosen = chooser_next(&service->chooser);
    for (unsigned i = 0; i < service->worker_count; i++) {
        unsigned worker = (chosen + i) % service->worker_count;
        /* Counted first, since the worker may be done with it before the write returns. */
        arrival->worker = (int)worker;
        atomic_fetch_add(&service->loads[worker].connections, 1);
        if (loop_post(group_loop(service->workers, worker), arrival))
            return true;
        atomic_fetch_sub(&service->loads[worker].connections, 1);
    }
    arrival->worker = -1;
    return false;
}

void service_dismiss(struct service *service, const struct arrival *arrival)
{
    /* First, so that a client which sees the close finds its place free. */
    admission_leave(&service->admission);
    if (arrival->worker >= 0)
        atomic_fetch_sub(&service->loads[arrival->worker].connections, 1);
    close(arrival->fd);
    profile_release(arrival->profile);
    free(arrival->history);
}

long service_load(const struct service *service, unsigned worker)
{
    return service->loads[worker].connections;
}
