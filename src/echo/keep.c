#include "echo/keep.h"

#include "echo/direct.h"
#include "echo/plain.h"

#include <stdlib.h>

static bool can_be_kept(const struct connection *connection)
{
    return connection->transport == &plain_transport && direct_is_echoing(connection);
}

bool keep_if_possible(struct connection *connection)
{
    struct worker *worker = connection->worker;
    if (!worker->is_draining || !worker->server->is_handing_over || !can_be_kept(connection))
        return false;
    connection->is_kept = true;
    LIST_REMOVE(connection, link);
    LIST_INSERT_HEAD(&worker->kept, connection, link);
    worker_check_drained(worker);
    return true;
}

void keep_list(const struct worker *worker,
               void (*visit)(void *context, const struct accepted_socket *,
                             const struct handover_state *),
               void *context)
{
    const struct connection *each;
    LIST_FOREACH (each, &worker->kept, link) {
        struct handover_state handover = { .echoed = each->echoed, .opened_at = each->opened_at };
        if (each->pending) {
            handover.unsent = each->pending->bytes + each->pending->sent;
            handover.unsent_size = each->pending->size - each->pending->sent;
        }
        if (can_be_kept(each))
            visit(context, &each->accepted, &handover);
    }
}

void keep_resume(struct connection *connection)
{
    struct handover_state *handover = connection->accepted.handover;
    connection_announce(connection);
    connection->transport = &plain_transport;
    connection->echoed = handover->echoed;
    connection->opened_at = handover->opened_at;
    if (handover->unsent_size > 0)
        connection_write(connection, handover->unsent, handover->unsent_size);
    free(handover);
    connection->accepted.handover = NULL;
    direct_begin(connection);
}
