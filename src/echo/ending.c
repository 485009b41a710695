#include "echo/ending.h"

#include "base/socket.h"
#include "echo/closing.h"
#include "echo/timer.h"

#include <stdlib.h>

#define DELIVERY_CHECK_INTERVAL (20 * MILLISECOND)

struct delivery {
    int unacknowledged;
    nanos last_progress;
};

/* The timer leaves idle_timeout to a stage that is finishing. */
static bool has_stalled(const struct connection *connection)
{
    struct delivery *delivery = connection->stage_state;
    int unacknowledged = socket_unacknowledged(connection->accepted.fd);
    if (unacknowledged != delivery->unacknowledged)
        *delivery = (struct delivery){ unacknowledged, clock_now() };
    nanos timeout = connection_settings(connection)->idle_timeout;
    return timeout && clock_now() - delivery->last_progress >= timeout;
}

/* A reset destroys what the peer has not yet received, and those bytes were to be echoed. */
static void reset_once_delivered(struct connection *connection)
{
    int fd = connection->accepted.fd;
    if (connection->pending) {
        timer_set_deadline(connection, NEVER);
    } else if (socket_is_delivering(fd) && !has_stalled(connection)) {
        timer_set_deadline(connection, clock_now() + DELIVERY_CHECK_INTERVAL);
    } else {
        socket_reset_on_close(fd);
        connection_close(connection, connection->reason);
    }
}

static void discard_until_reset(struct connection *connection)
{
    connection_read(connection, TURN_SIZE, MSG_TRUNC);
    connection->is_paused = connection->peer_has_ended;
    reset_once_delivered(connection);
}

static const struct stage resetting_stage = {
    .read = discard_until_reset,
    .flushed = reset_once_delivered,
    .expired = reset_once_delivered,
    .leave = connection_free_stage_state,
};

/* Reading goes on, or the end of the stream would never be seen. */
static void discard_in_silence(struct connection *connection)
{
    if (connection_receive(connection).is_last)
        closing_begin(connection, connection->reason);
}

static const struct stage silent_stage = { .read = discard_in_silence };

void ending_begin(struct connection *connection, enum close_reason reason)
{
    enum close_with manner = connection_settings(connection)->close_with;
    if (manner == CLOSE_WITH_FIN || connection->is_closed) {
        closing_begin(connection, reason);
        return;
    }
    connection->reason = reason;
    if (manner == CLOSE_WITH_SILENCE) {
        connection_enter(connection, &silent_stage, NULL);
        timer_set_deadline(connection, NEVER);
        return;
    }
    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery) {
        connection_fail(connection);
        return;
    }
    *delivery = (struct delivery){ .last_progress = clock_now() };
    connection->is_finishing = true;
    connection_enter(connection, &resetting_stage, delivery);
    reset_once_delivered(connection);
}
