#include "echod/threads/dispatch.h"

#include <stdlib.h>
#include <string.h>

bool dispatch_admit(struct server *server, struct accepted_socket *accepted, int fd,
                    const struct address *address, struct listener *listener,
                    struct kept_state *kept)
{
    /* The padding is written to the pipe too, so it must not be left uninitialised. */
    memset(accepted, 0, sizeof *accepted);
    accepted->fd = fd;
    accepted->kept = kept;
    struct client *client = &accepted->client;
    server_enrol(server, client, listener, address);

    struct admission *admission = &server->admission;
    bool is_from_proxy = listener->settings->proxy_protocol && !kept;
    if ((is_from_proxy ? admit_proxy(admission, client) : admit_address(admission, client)) &&
        (kept || server_admit_to_memory(server, client)) && admit_to_place(admission, client))
        return true;
    accepted_socket_dismiss(server, accepted);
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
        if (server->gauges[worker].clients < server->gauges[least].clients)
            least = worker;
    }
    return least;
}

static int compare_by_worker(const void *first, const void *second)
{
    const struct client *a = &((const struct accepted_socket *)first)->client;
    const struct client *b = &((const struct accepted_socket *)second)->client;
    return a->worker != b->worker ? a->worker - b->worker : (a->id > b->id) - (a->id < b->id);
}

/* Tries the record's chosen worker, and then each other one. False: every pipe is full. */
static bool post_to_any(struct server *server, struct accepted_socket *accepted)
{
    for (unsigned tries = 0; tries < server->worker_count; tries++) {
        unsigned worker = (unsigned)accepted->client.worker;
        if (loop_post(group_loop(server->workers, worker), accepted, 1))
            return true;
        server_assign(server, &accepted->client, (int)((worker + 1) % server->worker_count));
    }
    server_assign(server, &accepted->client, -1);
    return false;
}

size_t dispatch_connections(struct server *server, struct accepted_socket *batch, size_t count)
{
    /* Counted first, since a worker may be done with a connection before the write returns. */
    for (size_t i = 0; i < count; i++)
        server_assign(server, &batch[i].client, (int)choose_worker(server));
    /* Each worker's share then takes one write and one wake-up. */
    qsort(batch, count, sizeof *batch, compare_by_worker);

    size_t unplaced = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        int16_t worker = batch[first].client.worker;
        while (end < count && batch[end].client.worker == worker)
            end++;
        if (loop_post(group_loop(server->workers, (unsigned)worker), batch + first, end - first))
            continue;
        for (size_t i = first; i < end; i++)
            if (!post_to_any(server, &batch[i]))
                memmove(&batch[unplaced++], &batch[i], sizeof *batch);
    }
    return unplaced;
}

static int choose_for_port(const struct listener_set *set, uint16_t port, const unsigned totals[],
                           unsigned worker_count)
{
    unsigned on_port[WORKERS_MAX];
    memset(on_port, 0, worker_count * sizeof *on_port);
    for (const struct listener_entry *each = NULL;
         (each = listener_set_next_on_port(set, PROTOCOL_UDP, port, each));)
        if (each->socket->worker >= 0)
            on_port[each->socket->worker]++;

    unsigned best = 0;
    for (unsigned i = 1; i < worker_count; i++)
        if (on_port[i] < on_port[best] || (on_port[i] == on_port[best] && totals[i] < totals[best]))
            best = i;
    return (int)best;
}

void dispatch_udp_sockets(const struct listener_set *set, unsigned worker_count)
{
    unsigned totals[WORKERS_MAX] = { 0 };
    for (size_t i = 0; i < set->entry_count; i++)
        if (set->entries[i].socket->worker >= 0)
            totals[set->entries[i].socket->worker]++;
    for (size_t i = 0; i < set->entry_count; i++) {
        struct listen_socket *socket = set->entries[i].socket;
        if (socket->protocol == PROTOCOL_UDP && socket->worker < 0) {
            socket->worker = choose_for_port(set, socket->address.port, totals, worker_count);
            totals[socket->worker]++;
        }
    }
}
