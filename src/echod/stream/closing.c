#include "echod/stream/closing.h"

#include "echod/stream/faults/fault_close.h"
#include "echod/stream/output.h"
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
