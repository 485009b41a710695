#include "echod/datagram/placement.h"

#include <string.h>

static int choose_worker(const struct listener_set *set, uint16_t port, const unsigned totals[],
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

void placement_assign(const struct listener_set *set, unsigned worker_count)
{
    unsigned totals[WORKERS_MAX] = { 0 };
    for (size_t i = 0; i < set->entry_count; i++)
        if (set->entries[i].socket->worker >= 0)
            totals[set->entries[i].socket->worker]++;
    for (size_t i = 0; i < set->entry_count; i++) {
        struct listen_socket *socket = set->entries[i].socket;
        if (socket->protocol == PROTOCOL_UDP && socket->worker < 0) {
            socket->worker = choose_worker(set, socket->address.port, totals, worker_count);
            totals[socket->worker]++;
        }
    }
}
