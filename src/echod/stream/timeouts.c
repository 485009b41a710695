#include "echod/stream/timeouts.h"

#include "echod/stream/closing.h"
#include "echod/stream/input.h"
#include "echod/stream/serving.h"
#include "lib/base/socket.h"

#include <sys/param.h>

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
