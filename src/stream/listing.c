#include "stream/listing.h"

#include "base/socket.h"
#include "stream/faults/fault_queue.h"
#include "stream/output.h"
#include "stream/transport_tls.h"

#include <openssl/ssl.h>
#include <string.h>

static void describe(const struct connection *connection, struct client_facts *facts)
{
    const struct accepted_socket *accepted = &connection->accepted;
    const SSL *session = transport_tls_session(connection);
    *facts = (struct client_facts){
        .id = accepted->id,
        .client = accepted->client,
        .worker = (unsigned)accepted->worker,
        .age = clock_now() - connection->opened_at,
        .received = connection->received,
        .sent = connection->sent,
        .buffered = output_unsent_size(connection) + fault_queue_size(connection),
        .rtt_ms = socket_tcp_facts(accepted->fd).rtt_ms,
        .tls_version = session && SSL_is_init_finished(session) ? SSL_get_version(session) : NULL,
    };
    memcpy(facts->listener, accepted->listener->name, sizeof facts->listener);
}

void listing_fill(struct stream_context *context, struct listing_slice *slice)
{
    if (slice->is_first)
        context->next_to_list = LIST_FIRST(&context->connections);
    for (slice->count = 0; slice->count < LISTING_SLICE && context->next_to_list; slice->count++) {
        describe(context->next_to_list, &slice->facts[slice->count]);
        context->next_to_list = LIST_NEXT(context->next_to_list, link);
    }
}
