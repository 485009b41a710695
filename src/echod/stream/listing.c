#include "echod/stream/listing.h"

#include "echod/stream/faults/fault_queue.h"
#include "echod/stream/output.h"
#include "echod/stream/transport_tls.h"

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
