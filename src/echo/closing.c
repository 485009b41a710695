#include "echo/closing.h"

#include "base/socket.h"
#include "echo/timer.h"

#include <stdlib.h>

/* A peer that has all its bytes gets one interval to answer. One that has not gets until the end.
 */
#define LINGER_INTERVAL (500 * MILLISECOND)
#define LINGER_MAX (30 * SECOND)

static void discard_input(struct connection *connection)
{
    connection_read(connection, TURN_SIZE, MSG_TRUNC);
    if (connection->peer_has_ended)
        connection_close(connection, connection->reason);
}

static void check_linger(struct connection *connection)
{
    const nanos *linger_end = connection->stage_state;
    nanos now = clock_now();
    if (now < *linger_end && socket_unacknowledged(connection->arrival.fd) > 0)
        timer_set_deadline(connection, now + LINGER_INTERVAL);
    else
        connection_close(connection, connection->reason);
}

static void send_fin(struct connection *connection)
{
    if (connection->peer_has_ended || shutdown(connection->arrival.fd, SHUT_WR) < 0) {
        connection_close(connection, connection->reason);
        return;
    }
    nanos *linger_end = connection->stage_state = malloc(sizeof *linger_end);
    if (!linger_end) {
        connection_fail(connection);
        return;
    }
    nanos now = clock_now();
    *linger_end = now + LINGER_MAX;
    timer_set_deadline(connection, now + LINGER_INTERVAL);
}

static void free_linger(struct connection *connection)
{
    free(connection->stage_state);
}

static const struct stage closing_stage = {
    .read = discard_input,
    .flushed = send_fin,
    .expired = check_linger,
    .leave = free_linger,
};

void closing_begin(struct connection *connection, enum close_reason reason)
{
    if (connection->is_closed || connection->is_finishing)
        return;
    connection->is_finishing = true;
    connection->reason = reason;
    connection_enter(connection, &closing_stage, NULL);
    if (connection->transport->say_goodbye)
        connection->transport->say_goodbye(connection);
    if (connection->pending)
        timer_set_deadline(connection, NEVER);
    else
        send_fin(connection);
}
