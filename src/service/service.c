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
    admission_init(&service->admission);
    ledger_init(&service->ledger, worker_count);
    chooser_init(&service->chooser, worker_count);
    service->loads = calloc_aligned(worker_count, sizeof *service->loads);
    return service->loads || fail_memory(error);
}

void service_clear(struct service *service)
{
    ledger_prune(&service->ledger);
    free(service->loads);
}

void service_configure(struct service *service, const struct settings *settings, long capacity)
{
    admission_set_limits(&service->admission, settings, capacity);
    service->chooser_kind = settings->chooser;
    service->busy_poll = settings->busy_poll_us * MICROSECOND;
}

bool service_admit(struct service *service, struct arrival *arrival, int fd,
                   const struct address *client, struct profile *profile, struct history *history)
{
    /* The padding travels through the pipe too. */
    memset(arrival, 0, sizeof *arrival);
    arrival->fd = fd;
    arrival->client = *client;
    arrival->worker = -1;
    arrival->profile = profile_retain(profile);
    arrival->history = history;

    struct admission *admission = &service->admission;
    bool is_from_proxy = profile->settings->proxy_protocol && !history;
    if ((is_from_proxy ? admit_proxy(admission, profile, client)
                       : admit_client(admission, profile, client, &arrival->ticket)) &&
        admit_connection(admission, profile, client, &arrival->ticket))
        return true;
    service_dismiss(service, arrival);
    return false;
}

/* Among equals, the rotation decides. */
static unsigned choose_worker(struct service *service)
{
    unsigned turn = chooser_next(&service->chooser);
    if (service->chooser_kind == CHOOSE_ROUND_ROBIN)
        return turn;
    unsigned least = turn;
    for (unsigned i = 1; i < service->worker_count; i++) {
        unsigned worker = (turn + i) % service->worker_count;
        if (service_load(service, worker) < service_load(service, least))
            least = worker;
    }
    return least;
}

bool service_place(struct service *service, struct arrival *arrival)
{
    unsigned chosen = choose_worker(service);
    for (unsigned i = 0; i < service->worker_count; i++) {
        unsigned worker = (chosen + i) % service->worker_count;
        /* Counted first, since the worker may be done with it before the write returns. */
        arrival->worker = (int16_t)worker;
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
    admission_release(&service->admission, &arrival->ticket, &arrival->client);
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
