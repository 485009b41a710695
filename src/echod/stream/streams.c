#include "echod/stream/streams.h"

#include "echod/stream/events.h"
#include "echod/stream/faults/filter.h"
#include "echod/stream/output.h"
#include "echod/stream/scheduler.h"
#include "echod/stream/serving.h"
#include "echod/stream/splice.h"
#include "echod/stream/transport.h"
#include "lib/base/socket.h"
#include "lib/tls/facts.h"

#include <stdlib.h>

static void describe(const struct client *client, struct client_facts *facts)
{
    const struct connection *connection = (const struct connection *)client;
    const struct tcp_facts tcp = socket_tcp_facts(connection->fd);
    facts->is_tcp = true;
    facts->rtt_ms = tcp.rtt_ms;
    facts->retransmits = tcp.retransmits;
    facts->tls_version = tls_version_if_established(transport_tls_session(connection));
    const struct filter_facts filter = filter_facts(connection);
    facts->is_injected = filter.is_injected;
    if (connection->state != STATE_CLOSED)
        facts->buffered =
            output_unsent_size(connection) + filter.held[LAYER_PAYLOAD] + filter.held[LAYER_WIRE];
}

static bool is_heavy(const struct client *client)
{
    const struct connection *connection = (const struct connection *)client;
    return connection->proxy_facts || transport_holds_input(connection) ||
           connection_has_undelivered_bytes(connection);
}

static void drop(struct client *client, enum close_reason reason)
{
    connection_end((struct connection *)client, reason);
    events_settle((struct connection *)client);
}

static bool obey(struct client *client, const struct fault_order *order)
{
    struct connection *connection = (struct connection *)client;
    if (order->verb == ORDER_FIND ||
        (order->verb == ORDER_HEAL && !filter_facts(connection).is_injected))
        return false;
    /* These bytes lie in the text of close_on, which may now change. */
    if (filter_would_end_search(connection, order))
        serving_release_held_input(connection);
    bool is_touched = connection->state != STATE_CLOSED && filter_obey(connection, order);
    events_settle(connection);
    return is_touched;
}

bool streams_open(struct stream_context *context)
{
    static const struct client_kind kind = { describe, is_heavy, drop, obey };
    context->connections = (struct client_list){ .server = context->server, .kind = &kind };
    if (!splice_pipe_open(&context->pipe))
        return false;
    /* Not calloc, which may touch pages that an idle worker never needs. */
    context->buffers = malloc(sizeof *context->buffers);
    if (!context->buffers)
        return false;
    context->buffers->output_start = context->buffers->output_end = 0;
    scheduler_open_ring(context);
    return true;
}

static void settle_each(struct stream_context *context, void (*act)(struct connection *))
{
    LIST_FOR_EACH (each, client, &context->connections.all) {
        act((struct connection *)each);
        events_settle((struct connection *)each);
    }
}

static void end_at_exit(struct connection *connection)
{
    connection_end(connection,
                   connection->will_hand_over ? CLOSED_HANDED_OVER : CLOSED_SHUTDOWN_TIMEOUT);
}

void streams_abort(struct stream_context *context)
{
    settle_each(context, end_at_exit);
}

void streams_close(struct stream_context *context)
{
    streams_abort(context);
    ring_close(context->ring);
    splice_pipe_close(&context->pipe);
    free(context->buffers);
}

static void begin_drain(struct connection *connection)
{
    if (filter_facts(connection).is_injected)
        serving_release_held_input(connection);
    filter_begin_drain(connection);
}

void streams_drain(struct stream_context *context)
{
    if (context->drain_began_at)
        return;
    context->drain_began_at = clock_now();
    settle_each(context, begin_drain);
}

bool streams_have_drained(const struct stream_context *context)
{
    return context->drain_began_at && context->connections.count == context->kept_count;
}
