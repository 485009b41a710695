#include "echod/client/server.h"

#include "lib/base/memory.h"
#include "lib/base/socket.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const nanos turn_bucket_limits[TURN_BUCKET_COUNT] = {
    100 * MICROSECOND,  MILLISECOND,
    2500 * MICROSECOND, 5 * MILLISECOND,
    10 * MILLISECOND,   25 * MILLISECOND,
    100 * MILLISECOND,  SECOND,
    10 * SECOND,        NEVER,
};

void turn_histogram_add(struct turn_histogram *histogram, nanos length)
{
    size_t bucket = 0;
    while (length > turn_bucket_limits[bucket])
        bucket++;
    counter_add(&histogram->buckets[bucket], 1);
    counter_add(&histogram->total_nanos, (uint64_t)length);
}

bool server_init(struct server *server, unsigned worker_count, struct error *error)
{
    server->worker_count = worker_count;
    admission_init(&server->admission);
    counter_registry_init(&server->registry, worker_count);
    chooser_init(&server->chooser, worker_count);
    server->gauges = calloc_aligned(worker_count, sizeof *server->gauges);
    if (!server->gauges)
        return fail_memory(error);
    for (unsigned i = 0; i < worker_count; i++)
        server->gauges[i].buffers.budget = &server->buffer_budget;
    return true;
}

void server_clear(struct server *server)
{
    counter_registry_prune(&server->registry);
    free(server->gauges);
}

void server_configure(struct server *server, const struct settings *settings, long capacity)
{
    admission_set_limits(&server->admission, settings, capacity);
    server->chooser_kind = settings->chooser;
    server->busy_poll = settings->busy_poll_us * MICROSECOND;
    server->buffer_budget.limit = (long long)settings->max_buffer_mib * MEBIBYTE;
}

bool server_admit(struct server *server, struct accepted_socket *accepted, int fd,
                  const struct address *client, struct listener *listener,
                  struct handover_state *handover)
{
    /* The padding is written to the pipe too, so it must not be left uninitialised. */
    memset(accepted, 0, sizeof *accepted);
    accepted->fd = fd;
    accepted->client = *client;
    accepted->worker = -1;
    accepted->id = ++server->last_connection_id;
    accepted->listener = listener_retain(listener);
    accepted->handover = handover;

    struct admission *admission = &server->admission;
    bool is_from_proxy = listener->settings->proxy_protocol && fd >= 0 && !handover;
    const struct applicant applicant = { listener, client, accepted->id };
    if ((is_from_proxy ? admit_proxy(admission, &applicant)
                       : admit_client(admission, &applicant, &accepted->ticket)) &&
        admit_connection(admission, &applicant, &accepted->ticket))
        return true;
    server_dismiss(server, accepted);
    return false;
}

/* With least-connections, a tie goes to the next worker in round-robin order. */
static unsigned choose_worker(struct server *server)
{
    unsigned next = chooser_next(&server->chooser);
    if (server->chooser_kind == CHOOSE_ROUND_ROBIN)
        return next;
    unsigned least = next;
    for (unsigned i = 1; i < server->worker_count; i++) {
        unsigned worker = (next + i) % server->worker_count;
        if (server_load(server, worker) < server_load(server, least))
            least = worker;
    }
    return least;
}

static int compare_by_worker(const void *first, const void *second)
{
    const struct accepted_socket *a = first;
    const struct accepted_socket *b = second;
    return a->worker != b->worker ? a->worker - b->worker : (a->id > b->id) - (a->id < b->id);
}

/* Tries the record's chosen worker, and then each other one, and moves its count along. False:
 * every pipe is full, and no worker counts the record. */
static bool post_to_any(struct server *server, struct accepted_socket *accepted)
{
    for (unsigned tries = 1;; tries++) {
        unsigned worker = (unsigned)accepted->worker;
        if (loop_post(group_loop(server->workers, worker), accepted, 1))
            return true;
        atomic_fetch_sub(&server->gauges[worker].connections, 1);
        accepted->worker = -1;
        if (tries == server->worker_count)
            return false;
        server_keep(server, accepted, worker + 1 < server->worker_count ? worker + 1 : 0);
    }
}

size_t server_place(struct server *server, struct accepted_socket *batch, size_t count)
{
    /* Counted first, since a worker may be done with a connection before the write returns. */
    for (size_t i = 0; i < count; i++)
        server_keep(server, &batch[i], choose_worker(server));

    /* Each worker's share then takes one write and one wake-up. */
    qsort(batch, count, sizeof *batch, compare_by_worker);
    size_t unplaced = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        int16_t worker = batch[first].worker;
        while (end < count && batch[end].worker == worker)
            end++;
        if (loop_post(group_loop(server->workers, (unsigned)worker), batch + first, end - first))
            continue;
        for (size_t i = first; i < end; i++)
            if (!post_to_any(server, &batch[i]))
                memmove(&batch[unplaced++], &batch[i], sizeof *batch);
    }
    return unplaced;
}

void server_keep(struct server *server, struct accepted_socket *accepted, unsigned worker)
{
    accepted->worker = (int16_t)worker;
    atomic_fetch_add(&server->gauges[worker].connections, 1);
}

void server_dismiss(struct server *server, const struct accepted_socket *accepted)
{
    /* First, so that a client which sees the close finds its place free. */
    admission_release(&server->admission, &accepted->ticket, &accepted->client);
    if (accepted->worker >= 0)
        atomic_fetch_sub(&server->gauges[accepted->worker].connections, 1);
    /* A clean end would tell a client that is still owed bytes that it has them all. */
    if (accepted->handover && accepted->handover->unsent_size > 0)
        socket_reset_on_close(accepted->fd);
    if (accepted->fd >= 0)
        close(accepted->fd);
    listener_release(accepted->listener);
    free(accepted->handover);
}

long server_load(const struct server *server, unsigned worker)
{
    return server->gauges[worker].connections;
}
