#include "echod/stream/closing.h"

#include "echod/stream/faults/fault_close.h"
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

/* Unsent bytes count, since the kernel gives up on a slow reader once its socket is closed. */
static bool have_both_sides_ended(const struct connection *connection)
{
    return connection->peer_has_ended && socket_unsent(connection->accepted.fd) == 0;
}

/* False: the connection has closed, or close_notify waits for the socket. */
static bool send_fin(struct connection *connection)
{
    if (connection->transport->send_close)
        connection->transport->send_close(connection);
    output_flush(connection);
    if (connection->unsent || connection->state == STATE_CLOSED)
        return false;
    if (have_both_sides_ended(connection) || shutdown(connection->accepted.fd, SHUT_WR) < 0)
        connection_finish_closing(connection);
    return connection->state != STATE_CLOSED;
}

static bool begin_lingering(struct connection *connection)
{
    if (connection->buffered > 0 || (!fault_close_wants_reset(connection) && !send_fin(connection)))
        return false;
    struct timing *timing = connection_need_timing(connection);
    if (timing)
        timing->lingering_since = timing->last_activity = clock_now();
    return timing;
}

/* Also notes any progress as activity. */
static bool is_delivering(struct connection *connection, nanos now)
{
    struct timing *timing = connection->timing;
    int unacknowledged = socket_unacknowledged(connection->accepted.fd);
    if (unacknowledged != timing->unacknowledged || unacknowledged == QUEUE_UNKNOWN)
        timing->last_activity = now;
    timing->unacknowledged = unacknowledged;
    return unacknowledged == QUEUE_UNKNOWN ? now < timing->lingering_since + BLIND_LINGER
                                           : unacknowledged > 0;
}

static bool is_done_lingering(struct connection *connection, nanos now)
{
    /* Until the end of the input has been read, it is a read that reports a reset. */
    if (connection->peer_has_ended && socket_tcp_facts(connection->accepted.fd).is_closed)
        return true;
    bool has_delivered = !is_delivering(connection, now);
    /* A reset destroys what the client has not yet received, so it comes after the last byte. */
    if (fault_close_wants_reset(connection))
        return has_delivered;
    return have_both_sides_ended(connection) ||
           (has_delivered && now >= connection->timing->lingering_since + ANSWER_TIMEOUT);
}

static void wait_or_give_up(struct connection *connection, nanos now)
{
    struct timing *timing = connection->timing;
    nanos stalled_for = now - timing->last_activity;
    nanos idle_timeout = connection_settings(connection)->idle_timeout;
    if (idle_timeout && stalled_for >= idle_timeout && timing->unacknowledged > 0) {
        connection_end(connection, CLOSED_IDLE_TIMEOUT);
        return;
    }
    nanos longest =
        connection->context->drain_began_at ? CHECK_INTERVAL_IN_DRAIN : CHECK_INTERVAL_MAX;
    timing->next_check = now + MIN(MAX(stalled_for / 2, CHECK_INTERVAL_MIN), longest);
}

void closing_advance(struct connection *connection)
{
    if (!closing_is_lingering(connection) && !begin_lingering(connection))
        return;
    nanos now = clock_now();
    if (is_done_lingering(connection, now))
        connection_finish_closing(connection);
    else
        wait_or_give_up(connection, now);
    if (connection->state == STATE_CLOSED && fault_close_wants_reset(connection))
        socket_reset_on_close(connection->accepted.fd);
}

/* How soon to look again at a connection that is overdue but has bytes on their way. */
#define RECHECK_INTERVAL (50 * MILLISECOND)

/* A connection that has no `timing` yet is about to get it, starting now. */
static nanos last_activity(const struct connection *connection)
{
    return connection->timing ? connection->timing->last_activity : clock_now();
}

static nanos handshake_end(const struct connection *connection)
{
    nanos timeout = connection_settings(connection)->handshake_timeout;
    if (connection->state != STATE_OPENING || !timeout)
        return NEVER;
    return connection->opened_at + timeout +
           (connection->timing ? connection->timing->waited_for_server : 0);
}

static nanos idle_end(const struct connection *connection)
{
    nanos timeout = connection_settings(connection)->idle_timeout;
    return timeout ? last_activity(connection) + timeout : NEVER;
}

static nanos quiet_end(const struct connection *connection)
{
    const struct stream_context *context = connection->context;
    if (!context->drain_began_at || connection->state == STATE_CLOSING ||
        connection->will_hand_over || context->server->quiet_period == NEVER)
        return NEVER;
    nanos quiet_since = last_activity(connection);
    return MAX(quiet_since, context->drain_began_at) + context->server->quiet_period;
}

nanos timeouts_next(const struct connection *connection)
{
    nanos not_before = connection->timing ? connection->timing->next_check : 0;
    /* A lingering connection checks idle_timeout itself, against the kernel's queue. */
    if (closing_is_lingering(connection))
        return not_before;
    nanos handshake = handshake_end(connection);
    nanos idle = idle_end(connection);
    nanos quiet = quiet_end(connection);
    return MAX(MIN(handshake, MIN(idle, quiet)), not_before);
}

void timeouts_credit_wait(struct connection *connection)
{
    if (connection->state != STATE_OPENING || !connection->timing)
        return;
    nanos waited = socket_tcp_facts(connection->accepted.fd).since_last_input;
    nanos age = clock_now() - connection->opened_at;
    connection->timing->waited_for_server =
        MIN(connection->timing->waited_for_server + waited, age);
}

/* The next move is echod's: to read what has come, to end a delay, or to refill the socket. */
static bool is_waiting_for_server(const struct connection *connection, int unacknowledged)
{
    if (connection->unsent)
        return unacknowledged == 0;
    return connection->buffered > 0 ||
           (serving_wants_to_produce(connection) && unacknowledged == 0) ||
           (input_is_wanted(connection) && socket_unread(connection->accepted.fd) > 0);
}

static void end_if_idle(struct connection *connection, nanos now)
{
    /* A slow reader can work through the kernel's queue for long without waking the worker. */
    struct timing *timing = connection->timing;
    int before = timing->unacknowledged;
    timing->unacknowledged = socket_unacknowledged(connection->accepted.fd);
    bool is_reading = timing->unacknowledged > 0 && timing->unacknowledged != before;
    if (is_reading || is_waiting_for_server(connection, timing->unacknowledged))
        timing->last_activity = now;
    else
        connection_end(connection, CLOSED_IDLE_TIMEOUT);
}

static bool has_bytes_under_way(const struct connection *connection)
{
    return connection_has_undelivered_bytes(connection) ||
           socket_unread(connection->accepted.fd) > 0;
}

void timeouts_check(struct connection *connection)
{
    nanos now = clock_now();
    if (closing_is_lingering(connection) || now < timeouts_next(connection))
        return;
    connection->timing->next_check = now + RECHECK_INTERVAL;
    if (now >= handshake_end(connection)) {
        if (socket_unread(connection->accepted.fd) <= 0)
            connection_end(connection, CLOSED_HANDSHAKE_TIMEOUT);
    } else if (serving_release_held_input(connection)) {
        connection_note_activity(connection);
    } else if (now >= idle_end(connection)) {
        end_if_idle(connection, now);
    } else if (!has_bytes_under_way(connection)) {
        connection_end(connection, CLOSED_SHUTDOWN);
    }
}
