#include "echod/stream/streams.h"

#include "echod/stream/events.h"
#include "echod/stream/faults/fault_queue.h"
#include "echod/stream/output.h"
#include "echod/stream/scheduler.h"
#include "echod/stream/splice.h"
#include "echod/stream/transport.h"

#include <stdlib.h>

bool streams_open(struct stream_context *context)
{
    if (!splice_pipe_open(&context->pipe))
        return false;
    /* Not calloc, which may touch pages that an idle worker never needs. */
    context->buffers = malloc(sizeof *context->buffers);
    if (!context->buffers)
        return false;
    context->buffers->output_start = context->buffers->output_end = 0;
    batch_open_ring(context);
    return true;
}

/* `act` may be NULL. */
static void settle_each(struct stream_context *context, void (*act)(struct connection *))
{
    LIST_FOR_EACH (each, connection, &context->connections) {
        if (act)
            act(each);
        events_settle(each);
    }
}

static void end_unless_kept(struct connection *connection)
{
    if (!connection->will_hand_over)
        connection_end(connection, CLOSED_SHUTDOWN_TIMEOUT);
}

static void end_at_exit(struct connection *connection)
{
    connection_end(connection,
                   connection->will_hand_over ? CLOSED_HANDED_OVER : CLOSED_SHUTDOWN_TIMEOUT);
}

void streams_close(struct stream_context *context)
{
    settle_each(context, end_at_exit);
    ring_close(context->ring);
    splice_pipe_close(&context->pipe);
    free(context->buffers);
}

void streams_add(struct stream_context *context, const struct accepted_socket *accepted)
{
    turn_note_work(context->turn);
    struct connection *connection = connection_open(context, accepted);
    if (connection)
        events_begin(connection);
}

void streams_drain(struct stream_context *context)
{
    if (context->drain_began_at)
        return;
    context->drain_began_at = clock_now();
    settle_each(context, NULL);
}

void streams_abort(struct stream_context *context)
{
    streams_drain(context);
    settle_each(context, end_unless_kept);
}

bool streams_have_drained(const struct stream_context *context)
{
    return context->drain_began_at && context->connection_count == context->kept_count;
}

void listing_fill(struct stream_context *context, struct listing_slice *slice)
{
    if (slice->is_first)
        context->next_to_list = list_first(&context->connections, connection);
    while (slice->count < LISTING_SLICE && context->next_to_list) {
        const struct connection *connection = context->next_to_list;
        struct client_facts *facts = listing_add(
            slice, &connection->accepted, connection->opened_at, transport_tls_session(connection));
        facts->received = connection->received;
        facts->sent = connection->sent;
        facts->buffered = output_unsent_size(connection) + fault_queue_size(connection);
        context->next_to_list = list_next(connection, connection);
    }
}
