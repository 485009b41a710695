#include "echod/stream/restart.h"

#include "echod/stream/opening.h"
#include "echod/stream/output.h"
#include "echod/stream/transport.h"

#include <stdlib.h>

static bool can_be_kept(const struct connection *connection)
{
    /* A half-close needs no record: the socket reports it to the next process again. */
    bool is_half_closed = connection->state == STATE_CLOSING && connection->reason == CLOSED_EOF;
    return (connection->state == STATE_SERVING || is_half_closed) &&
           connection->transport == &plain_transport && !connection->fault_queue &&
           !connection->fault_close && connection->service->survives_restart;
}

void handover_update(struct connection *connection)
{
    struct stream_context *context = connection->context;
    context->kept_count -= connection->will_hand_over;
    connection->will_hand_over = context->server->is_handing_over && can_be_kept(connection);
    context->kept_count += connection->will_hand_over;
}

void handover_visit_kept(struct stream_context *context, handover_visitor *visit, void *argument)
{
    LIST_FOR_EACH (each, connection, &context->connections) {
        const struct handover_state state = {
            .service = each->service,
            .received = each->received,
            .sent = each->sent,
            .opened_at = each->opened_at,
            .unsent = each->unsent ? each->unsent->bytes + each->unsent->start : NULL,
            .unsent_size = output_unsent_size(each),
        };
        if (each->will_hand_over && !visit(argument, &each->accepted, &state))
            connection_end(each, CLOSED_ERROR);
    }
}

void handover_resume(struct connection *connection)
{
    struct handover_state *state = connection->accepted.handover;
    opening_skip(connection);
    connection->service = state->service;
    connection->received = state->received;
    connection->sent = state->sent;
    connection->opened_at = state->opened_at;
    output_write(connection, state->unsent, state->unsent_size);
    free(state);
    connection->accepted.handover = NULL;
}
