#include "echod/client/server.h"

#include "lib/base/allocation.h"

#include <stdlib.h>
#include <sys/param.h>

const nanos turn_bucket_limits[TURN_BUCKET_COUNT] = {
    100 * MICROSECOND,  MILLISECOND,
    2500 * MICROSECOND, 5 * MILLISECOND,
    10 * MILLISECOND,   25 * MILLISECOND,
    100 * MILLISECOND,  SECOND,
    10 * SECOND,        NEVER,
};

bool server_init(struct server *server, unsigned worker_count, struct error *error)
{
    server->worker_count = worker_count;
    admission_init(&server->admission);
    memory_init(&server->memory, &server->admission.open, worker_count);
    counter_registry_init(&server->registry, worker_count);
    chooser_init(&server->chooser, worker_count);
    server->gauges = calloc_aligned(worker_count, sizeof *server->gauges);
    return server->gauges || fail_memory(error);
}

void server_clear(struct server *server)
{
    counter_registry_prune(&server->registry);
    free(server->gauges);
}

void server_configure(struct server *server, const struct settings *settings, long capacity)
{
    admission_set_limits(&server->admission, settings, capacity);
    memory_configure(&server->memory, settings->max_buffer_mib);
    server->chooser_kind = settings->chooser;
    server->busy_poll = settings->busy_poll_us * MICROSECOND;
}

nanos server_longest_stall(const struct server *server)
{
    nanos bosses = group_check_pulse(server->bosses);
    nanos workers = group_check_pulse(server->workers);
    return MAX(bosses, workers);
}

bool server_has_failed(const struct server *server)
{
    return group_has_failed(server->bosses) || group_has_failed(server->workers);
}

void server_enrol(struct server *server, struct client *client, struct listener *listener,
                  const struct address *address)
{
    *client = (struct client){ .id = ++server->last_client_id,
                               .listener = listener_retain(listener),
                               .address = *address,
                               .worker = -1 };
}

void server_assign(struct server *server, struct client *client, int worker)
{
    if (client->worker >= 0)
        server->gauges[client->worker].clients--;
    client->worker = (int16_t)worker;
    if (worker >= 0)
        server->gauges[worker].clients++;
}

bool server_admit_to_memory(struct server *server, const struct client *client)
{
    return memory_pressure(&server->memory) == MEMORY_PLENTIFUL ||
           admission_refuse(&server->admission, client, REFUSED_MEMORY);
}

void server_dismiss(struct server *server, struct client *client)
{
    admission_release(&server->admission, client);
    server_assign(server, client, -1);
    listener_release(client->listener);
}

void worker_gauges_add_turn(struct worker_gauges *gauges, nanos length)
{
    size_t bucket = 0;
    while (length > turn_bucket_limits[bucket])
        bucket++;
    counter_add(&gauges->turns[bucket], 1);
    counter_add(&gauges->turn_nanos, (uint64_t)length);
}
