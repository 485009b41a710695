#include "echod/stream/lifetime.h"

#include "echod/client/connection_log.h"
#include "echod/stream/faults/fault_queue.h"
#include "echod/stream/handover.h"
#include "echod/stream/opening.h"
#include "echod/stream/output.h"
#include "echod/stream/transport_plain.h"
#include "echod/stream/work_queue.h"
#include "lib/base/socket.h"

#include <stdlib.h>

static void begin(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (connection->accepted.handover) {
        log_opened(&connection->accepted);
        handover_resume(connection);
        return;
    }
    if (settings->tcp_keepalive)
        socket_keep_alive(connection->accepted.fd, settings->tcp_keepalive);
    /* Behind a proxy, the step that reads the header logs this, with the real client. */
    if (!settings->proxy_protocol)
        log_opened(&connection->accepted);
    /* Steps that need no input run now, so a plain connection is serving at once. */
    opening_push(connection, "", 0);
}

struct connection *connection_open(struct stream_context *context,
                                   const struct accepted_socket *accepted)
{
    struct worker_counters *counters =
        counters_of_worker(accepted->listener->counters, (unsigned)accepted->worker);
    struct connection *connection = counters ? malloc(sizeof *connection) : NULL;
    if (!connection) {
        log_shortage(accepted, &context->shortages);
        socket_reset_on_close(accepted->fd);
        server_dismiss(context->server, accepted);
        return NULL;
    }
    *connection = (struct connection){ .context = context,
                                       .transport = &plain_transport,
                                       .service = accepted->listener->service,
                                       .counters = counters,
                                       .state = STATE_OPENING,
                                       .queued_for = NOT_QUEUED,
                                       .accepted = *accepted,
                                       .opened_at = clock_now() };
    counter_add(&counters->accepted, 1);
    list_prepend(&context->connections, &connection->link);
    context->connection_count++;
    begin(connection);
    return connection;
}

static void leave_worker(struct connection *connection)
{
    struct stream_context *context = connection->context;
    if (connection->watched)
        event_del(&connection->event);
    if (connection->timing)
        timer_set(context->timers, &connection->timing->timer, NEVER);
    work_queue_remove(connection);
    if (context->next_to_list == connection)
        context->next_to_list = list_next(connection, connection);
    if (context->last_heard == connection)
        context->last_heard = NULL;
    list_remove(&context->connections, &connection->link);
    context->connection_count--;
    context->kept_count -= connection->will_hand_over;
}

void connection_destroy(struct connection *connection)
{
    opening_leave(connection);
    counter_add(&connection->counters->closed[connection->reason], 1);
    if (log_enabled(LEVEL_DEBUG))
        log_closed(&connection->accepted,
                   &(struct closing_facts){ connection->reason, connection->opened_at,
                                            connection->received, connection->sent });

    leave_worker(connection);
    if (connection->transport->release)
        connection->transport->release(connection);
    output_free_unsent(connection);
    fault_queue_free(connection);
    server_dismiss(connection->context->server, &connection->accepted);
    free(connection->fault_close);
    free(connection->timing);
    free(connection);
}
