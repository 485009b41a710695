#include "echod/stream/restart.h"

#include "echod/stream/opening.h"
#include "echod/stream/output.h"
#include "echod/stream/transport.h"

#include <stdlib.h>

static bool can_be_kept(const struct connection *connection)
{
    /* A half-close needs no record: the socket reports it to the next process again. */
    bool is_half_closed = connection_is_closing(connection) && connection->reason == CLOSED_EOF;
    return (connection->state == STATE_SERVING || is_half_closed) &&
           connection->transport == &plain_transport && !connection->filter &&
           connection->service->survives_restart;
}

void restart_update(struct connection *connection)
{
    struct stream_context *context = connection->context;
    context->kept_count -= connection->will_hand_over;
    connection->will_hand_over = context->server->is_handing_over && can_be_kept(connection);
    context->kept_count += connection->will_hand_over;
}

void restart_visit_kept(struct stream_context *context, kept_visitor *visit, void *argument)
{
    LIST_FOR_EACH (client, client, &context->connections.all) {
        struct connection *each = (struct connection *)client;
        struct kept_state kept = {
            .service = each->service,
            .unsent = each->unsent ? each->unsent->bytes + each->unsent->start : NULL,
            .unsent_size = output_unsent_size(each),
        };
        if (each->will_hand_over &&
            !visit(argument, &(struct accepted_socket){ *client, each->fd, &kept }))
            connection_end(each, CLOSED_ERROR);
    }
}

void restart_resume(struct connection *connection, struct kept_state *kept)
{
    opening_skip(connection);
    connection->service = kept->service;
    output_write(connection, kept->unsent, kept->unsent_size);
    free(kept);
}
