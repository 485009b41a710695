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
    if (!worker->is_draining || !worker->service->is_handing_over || !can_be_kept(connection))
        return false;
    connection->is_kept = true;
    LIST_REMOVE(connection, link);
    LIST_INSERT_HEAD(&worker->kept, connection, link);
    worker_check_drained(worker);
    return true;
}

void keep_list(const struct worker *worker,
               void (*visit)(void *context, const struct arrival *, const struct history *),
               void *context)
{
    const struct connection *each;
    LIST_FOREACH (each, &worker->kept, link) {
        struct history history = { .echoed = each->echoed, .opened_at = each->opened_at };
        if (each->pending) {
            history.owed = each->pending->bytes + each->pending->sent;
            history.owed_size = each->pending->size - each->pending->sent;
        }
        if (can_be_kept(each))
            visit(context, &each->arrival, &history);
    }
}

void keep_resume(struct connection *connection)
{
    struct history *history = connection->arrival.history;
    connection_announce(connection);
    connection->transport = &plain_transport;
    connection->echoed = history->echoed;
    connection->opened_at = history->opened_at;
    if (history->owed_size > 0)
        connection_write(connection, history->owed, history->owed_size);
    free(history);
    connection->arrival.history = NULL;
    direct_begin(connection);
}
