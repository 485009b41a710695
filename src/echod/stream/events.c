#include "echod/stream/events.h"

#include "echod/stream/closing.h"
#include "echod/stream/faults/fault_queue.h"
#include "echod/stream/handover.h"
#include "echod/stream/input.h"
#include "echod/stream/lifetime.h"
#include "echod/stream/opening.h"
#include "echod/stream/output.h"
#include "echod/stream/serving.h"
#include "echod/stream/timeouts.h"
#include "echod/stream/work_queue.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /* A connection that wants neither to read nor to write must still notice a reset. libevent
     * cannot watch for that alone, but an edge-triggered watch reports each change only once. */
    WATCH_FOR_RESET = EV_READ | EV_ET,
    /* In a queue this short, being reported in each turn costs less than ending the watch. */
    SHORT_QUEUE = 32,
};

static enum work_kind kind_of_work(const struct connection *connection)
{
    if (opening_is_costly(connection))
        return WORK_HANDSHAKE;
    bool is_bulk = connection->is_bulk || output_unsent_size(connection) > SMALL_READ_SIZE ||
                   serving_wants_to_produce(connection);
    return is_bulk ? WORK_BULK : WORK_CHEAP;
}

static void unwatch(struct connection *connection)
{
    if (connection->watched)
        event_del(&connection->event);
    connection->watched = 0;
}

static void check_for_reset(struct connection *connection)
{
    int fd = connection->accepted.fd;
    if (!closing_is_lingering(connection) && socket_tcp_facts(fd).is_closed) {
        errno = socket_get(fd, SOL_SOCKET, SO_ERROR);
        connection_fail(connection);
    }
    events_settle(connection);
}

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    turn_note_work(connection->context->turn);
    if (connection->queued_for != NOT_QUEUED) {
        if (connection->context->queues[connection->queued_for].length > SHORT_QUEUE ||
            connection->watched == WATCH_FOR_RESET)
            unwatch(connection);
    } else if (connection->watched == WATCH_FOR_RESET) {
        check_for_reset(connection);
    } else {
        connection->is_writable = what & EV_WRITE;
        work_queue_add(connection, kind_of_work(connection));
    }
}

static void watch_socket(struct connection *connection)
{
    bool wants_to_write = connection->unsent || serving_wants_to_produce(connection);
    short wanted =
        (short)((input_is_wanted(connection) ? EV_READ : 0) | (wants_to_write ? EV_WRITE : 0));
    if (!wanted)
        wanted = WATCH_FOR_RESET;
    if (wanted == connection->watched)
        return;
    unwatch(connection);
    connection->watched = wanted;
    event_assign(&connection->event, connection->context->base, connection->accepted.fd,
                 (short)(wanted | EV_PERSIST), on_socket, connection);
    if (event_add(&connection->event, NULL) < 0)
        connection_fail(connection);
}

static void on_timer(void *context)
{
    timeouts_check(context);
    events_settle(context);
}

static void set_timer(struct connection *connection)
{
    struct timers *timers = connection->context->timers;
    nanos fault_due = fault_queue_next_due(connection);
    nanos timeout_due = timeouts_next(connection);
    nanos due = MIN(fault_due, timeout_due);
    if (due == NEVER && connection->timing) {
        timer_set(timers, &connection->timing->timer, NEVER);
        free(connection->timing);
        connection->timing = NULL;
    }
    if (due == NEVER || !connection_need_timing(connection))
        return;
    /* A timer that would fire too early is left alone, and set again when it fires. That saves
     * moving the timer of idle_timeout for every message. */
    struct timer *timer = &connection->timing->timer;
    if (timer->due && timer->due <= due)
        return;
    timer->fire = on_timer;
    timer->owner = connection;
    timer_set(timers, timer, due);
}

static void send_due_faults(struct connection *connection)
{
    fault_queue_send_small_piece(connection);
    if (fault_queue_next_due(connection) <= clock_now())
        work_queue_add(connection, WORK_FAULT);
}

/* The client's first bytes have usually arrived by now, so reading at once saves a wait. */
void events_begin(struct connection *connection)
{
    if (input_is_wanted(connection) && !opening_is_costly(connection))
        work_queue_add(connection, kind_of_work(connection));
    events_settle(connection);
}

void events_settle(struct connection *connection)
{
    /* Output comes first, since what is left of it decides all the rest. */
    output_flush(connection);
    if (connection->fault_queue && connection->queued_for == NOT_QUEUED)
        send_due_faults(connection);

    /* Then whatever follows from a change of state. */
    if (connection->state > STATE_SERVING)
        opening_leave(connection);
    if (connection->state == STATE_CLOSING)
        closing_advance(connection);
    if (connection->context->drain_began_at)
        handover_update(connection);

    /* Last, the wait. A queued connection is settled again after its turn. */
    if (connection->state != STATE_CLOSED && connection->queued_for == NOT_QUEUED) {
        watch_socket(connection);
        set_timer(connection);
    }
    if (connection->state == STATE_CLOSED)
        connection_destroy(connection);
}
