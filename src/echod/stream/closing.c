#include "echod/stream/closing.h"

#include "echod/stream/faults/filter.h"
#include "echod/stream/input.h"
#include "echod/stream/output.h"
#include "echod/stream/serving.h"
#include "lib/base/socket.h"

#include <sys/param.h>

/* A client that has all its bytes gets this long to answer the FIN. */
#define ANSWER_TIMEOUT (500 * MILLISECOND)

/* How long a closing connection lingers if the kernel does not report its send queue. */
#define BLIND_LINGER (5 * SECOND)

/* The kernel raises no event when the send queue runs empty, so it is polled: the longer it has
 * stood still, the less often, or a crowd of clients that never read would keep a CPU busy. */
#define CHECK_INTERVAL_MIN (10 * MILLISECOND)
#define CHECK_INTERVAL_MAX (2 * SECOND)
#define CHECK_INTERVAL_IN_DRAIN (100 * MILLISECOND)

/* How soon to look again at a connection that is overdue but has bytes on their way. */
#define RECHECK_INTERVAL (50 * MILLISECOND)

/* Unsent bytes count, since the kernel gives up on a slow reader once its socket is closed. */
static bool have_both_sides_ended(const struct connection *connection)
{
    return connection->peer_has_ended && socket_unsent(connection->fd) == 0;
}

/* False: the connection has closed, or close_notify waits for the socket or a fault. */
static bool send_fin(struct connection *connection)
{
    if (connection->transport->send_close)
        connection->transport->send_close(connection);
    output_flush(connection);
    if (connection->client.held > 0 || connection->state == STATE_CLOSED)
        return false;
    if (have_both_sides_ended(connection) || shutdown(connection->fd, SHUT_WR) < 0)
        connection_finish_closing(connection);
    return connection->state != STATE_CLOSED;
}

static bool begin_lingering(struct connection *connection)
{
    if (connection->client.held > 0 ||
        (!filter_facts(connection).wants_reset && !send_fin(connection)) ||
        !connection_need_timing(connection))
        return false;
    connection_start_lingering(connection);
    connection->timing->lingering_since = connection->client.last_activity = clock_now();
    return true;
}

/* A slow reader can work through the kernel's queue for long without waking the worker. So a queue
 * that has moved counts as activity. Returns its length. */
static int watch_delivery(struct connection *connection, nanos now)
{
    int unacknowledged = socket_unacknowledged(connection->fd);
    if (unacknowledged > 0 && unacknowledged != connection->timing->unacknowledged)
        connection->client.last_activity = now;
    return connection->timing->unacknowledged = unacknowledged;
}

static bool is_done_lingering(struct connection *connection, nanos now)
{
    /* Until the end of the input has been read, it is a read that reports a reset. */
    if (connection->peer_has_ended && socket_tcp_facts(connection->fd).is_closed)
        return true;
    nanos lingered = now - connection->timing->lingering_since;
    int unacknowledged = watch_delivery(connection, now);
    bool has_delivered =
        unacknowledged == QUEUE_UNKNOWN ? lingered >= BLIND_LINGER : unacknowledged == 0;
    /* A reset destroys what the client has not yet received, so it comes after the last byte. */
    if (filter_facts(connection).wants_reset)
        return has_delivered;
    return have_both_sides_ended(connection) || (has_delivered && lingered >= ANSWER_TIMEOUT);
}

void closing_advance(struct connection *connection)
{
    if (connection->state == STATE_CLOSING && !begin_lingering(connection))
        return;
    nanos now = clock_now();
    if (is_done_lingering(connection, now)) {
        connection_finish_closing(connection);
        if (filter_facts(connection).wants_reset)
            socket_reset_on_close(connection->fd);
        return;
    }
    nanos stalled_for = now - connection->client.last_activity;
    nanos longest =
        connection->context->drain_began_at ? CHECK_INTERVAL_IN_DRAIN : CHECK_INTERVAL_MAX;
    connection->timing->next_check = now + MIN(MAX(stalled_for / 2, CHECK_INTERVAL_MIN), longest);
}

static nanos handshake_end(const struct connection *connection)
{
    nanos delay =
        connection->state == STATE_OPENING ? filter_facts(connection).handshake_delay : NEVER;
    if (delay == NEVER)
        return NEVER;
    return client_handshake_deadline(
        &connection->client,
        delay + (connection->timing ? connection->timing->waited_for_server : 0));
}

static nanos quiet_end(const struct connection *connection)
{
    const struct stream_context *context = connection->context;
    if (!context->drain_began_at || connection_is_closing(connection) ||
        connection->will_hand_over || context->server->quiet_period == NEVER)
        return NEVER;
    return MAX(connection->client.last_activity, context->drain_began_at) +
           context->server->quiet_period;
}

static nanos earliest_end(const struct connection *connection)
{
    nanos handshake = handshake_end(connection);
    nanos idle = client_idle_deadline(&connection->client, 0);
    nanos quiet = quiet_end(connection);
    return MIN(handshake, MIN(idle, quiet));
}

nanos timeouts_next(const struct connection *connection)
{
    nanos not_before = connection->timing ? connection->timing->next_check : 0;
    nanos due = connection->state == STATE_LINGERING ? 0 : earliest_end(connection);
    return MAX(due, not_before);
}

void timeouts_credit_wait(struct connection *connection)
{
    if (connection->state != STATE_OPENING || !connection->timing)
        return;
    nanos waited = socket_tcp_facts(connection->fd).since_last_input;
    nanos age = clock_now() - connection->client.opened_at;
    connection->timing->waited_for_server =
        MIN(connection->timing->waited_for_server + waited, age);
}

/* The next move is echod's: to read what has come, to end a delay, to refill the socket, or to
 * close it. */
static bool is_waiting_for_server(const struct connection *connection, int unacknowledged)
{
    if (connection->state == STATE_LINGERING)
        return unacknowledged <= 0;
    if (connection->unsent)
        return unacknowledged == 0;
    return connection->client.held > 0 ||
           (connection->filter && filter_read_room(connection, 1) == 0) ||
           (serving_wants_to_produce(connection) && unacknowledged == 0) ||
           (input_is_wanted(connection) && socket_unread(connection->fd) > 0);
}

static void end_if_idle(struct connection *connection, nanos now)
{
    if (is_waiting_for_server(connection, watch_delivery(connection, now)))
        connection->client.last_activity = now;
    if (now < client_idle_deadline(&connection->client, 0))
        return;
    if (connection->state == STATE_LINGERING && filter_facts(connection).wants_reset)
        socket_reset_on_close(connection->fd);
    connection_end(connection, CLOSED_IDLE_TIMEOUT);
}

static bool has_bytes_under_way(const struct connection *connection)
{
    return connection_has_undelivered_bytes(connection) || socket_unread(connection->fd) > 0;
}

void timeouts_check(struct connection *connection)
{
    nanos now = clock_now();
    if (now < earliest_end(connection))
        return;
    connection->timing->next_check = now + RECHECK_INTERVAL;
    if (now >= handshake_end(connection)) {
        if (socket_unread(connection->fd) <= 0)
            connection_end(connection, CLOSED_HANDSHAKE_TIMEOUT);
    } else if (serving_release_held_input(connection)) {
        connection_note_activity(connection);
    } else if (now >= client_idle_deadline(&connection->client, 0)) {
        end_if_idle(connection, now);
    } else if (!has_bytes_under_way(connection)) {
        connection_end(connection, CLOSED_SHUTDOWN);
    }
}
