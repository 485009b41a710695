#include "echo/closing.h"

#include "base/socket.h"
#include "echo/timer.h"

#include <stdlib.h>

/* A peer that has all its bytes gets this long to answer the FIN. */
#define ANSWER_PATIENCE (500 * MILLISECOND)

/* The kernel raises no event when its queue runs empty. After the limit it goes on alone. */
#define QUEUE_CHECK_INTERVAL (100 * MILLISECOND)
#define LINGER_MAX (30 * SECOND)

/* The queue of a process that has gone may go with it, as when a container loses its network. */
static bool is_over(const struct connection *connection)
{
    return connection->peer_has_ended && socket_unsent(connection->accepted.fd) == 0;
}

static void discard_input(struct connection *connection)
{
    connection_read(connection, TURN_SIZE, MSG_TRUNC);
    connection->is_paused = connection->peer_has_ended;
    if (is_over(connection))
        connection_close(connection, connection->reason);
}

static void check_linger(struct connection *connection)
{
    const nanos *linger_end = connection->stage_state;
    nanos now = clock_now();
    bool has_time = now < *linger_end || connection->worker->is_draining;
    if (has_time && socket_is_delivering(connection->accepted.fd))
        timer_set_deadline(connection, now + QUEUE_CHECK_INTERVAL);
    else
        connection_close(connection, connection->reason);
}

static void send_fin(struct connection *connection)
{
    if (is_over(connection) || shutdown(connection->accepted.fd, SHUT_WR) < 0) {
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
    connection->is_paused = connection->peer_has_ended;
    timer_set_deadline(connection,
                       now + (connection->is_paused ? QUEUE_CHECK_INTERVAL : ANSWER_PATIENCE));
}

static const struct stage closing_stage = {
    .read = discard_input,
    .flushed = send_fin,
    .expired = check_linger,
    .leave = connection_free_stage_state,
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
