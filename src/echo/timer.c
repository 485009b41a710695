#include "echo/timer.h"

#include "base/socket.h"
#include "echo/closing.h"

#include <stdlib.h>
#include <sys/param.h>

/* The kernel raises no event when its send queue runs empty. */
#define DEBT_CHECK_INTERVAL (50 * MILLISECOND)

struct timer {
    struct event event;
    nanos deadline;
    nanos last_activity;
    nanos next_debt_check;
    int unacknowledged;
};

static nanos idle_end(const struct connection *connection)
{
    nanos timeout = connection_settings(connection)->idle_timeout;
    bool is_lingering = connection->is_finishing && !connection->pending;
    return timeout && !is_lingering ? connection->timer->last_activity + timeout : NEVER;
}

static nanos quiet_end(const struct connection *connection)
{
    const struct worker *worker = connection->worker;
    if (!worker->is_draining || connection->is_finishing || connection->is_kept ||
        worker->server->quiet_period == NEVER)
        return NEVER;
    return MAX(connection->timer->last_activity + worker->server->quiet_period,
               connection->timer->next_debt_check);
}

static void arm(struct connection *connection)
{
    nanos idle = idle_end(connection);
    nanos quiet = quiet_end(connection);
    nanos next = MIN(connection->timer->deadline, MIN(idle, quiet));
    if (next == NEVER) {
        timer_free(connection);
        return;
    }
    const struct timeval timeout = clock_timeval(next - clock_now());
    if (evtimer_add(&connection->timer->event, &timeout) < 0)
        connection_fail(connection);
}

static bool owes_bytes(const struct connection *connection)
{
    int fd = connection->accepted.fd;
    return connection_holds_bytes(connection) || socket_unacknowledged(fd) > 0 ||
           socket_unread(fd) > 0;
}

static void end_if_idle(struct connection *connection, nanos now)
{
    /* A slow reader can work through the kernel's queue for long without waking the worker. */
    struct timer *timer = connection->timer;
    int before = timer->unacknowledged;
    timer->unacknowledged = socket_unacknowledged(connection->accepted.fd);
    bool is_our_pause = !connection->pending && connection_holds_bytes(connection);
    if (is_our_pause || (timer->unacknowledged > 0 && timer->unacknowledged != before))
        timer->last_activity = now;
    else if (connection->pending || timer->unacknowledged > 0)
        connection_cut(connection, CLOSED_IDLE_TIMEOUT);
    else
        closing_begin(connection, CLOSED_IDLE_TIMEOUT);
}

static void end_if_paid(struct connection *connection, nanos now)
{
    if (owes_bytes(connection))
        connection->timer->next_debt_check = now + DEBT_CHECK_INTERVAL;
    else
        closing_begin(connection, CLOSED_SHUTDOWN);
}

static void end_if_silent(struct connection *connection, nanos now)
{
    bool is_idle = now >= idle_end(connection);
    if (!is_idle && now < quiet_end(connection))
        return;
    if (connection->stage->stop_waiting && connection->stage->stop_waiting(connection))
        return;
    if (is_idle)
        end_if_idle(connection, now);
    else
        end_if_paid(connection, now);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    nanos now = clock_now();
    if (now >= connection->timer->deadline) {
        connection->timer->deadline = NEVER;
        connection->stage->expired(connection);
    } else {
        end_if_silent(connection, now);
    }
    if (connection->timer)
        arm(connection);
    connection_settle(connection);
}

static bool ensure_timer(struct connection *connection)
{
    if (connection->timer)
        return true;
    struct timer *timer = connection->timer = malloc(sizeof *timer);
    if (!timer) {
        connection_fail(connection);
        return false;
    }
    *timer = (struct timer){ .deadline = NEVER, .last_activity = clock_now() };
    evtimer_assign(&timer->event, loop_base(connection->worker->loop), on_timer, connection);
    return true;
}

void timer_set_deadline(struct connection *connection, nanos when)
{
    bool is_needed = when != NEVER || connection->timer ||
                     connection_settings(connection)->idle_timeout ||
                     connection->worker->is_draining;
    if (!is_needed || !ensure_timer(connection))
        return;
    connection->timer->deadline = when;
    arm(connection);
}

void timer_begin_drain(struct connection *connection)
{
    if (!ensure_timer(connection))
        return;
    connection->timer->next_debt_check = clock_now();
    if (connection->worker->server->quiet_period != NEVER)
        connection->timer->next_debt_check += connection->worker->server->quiet_period;
    arm(connection);
}

void timer_note_activity(struct connection *connection)
{
    connection->timer->last_activity = clock_now();
}

void timer_free(struct connection *connection)
{
    if (connection->timer)
        event_del(&connection->timer->event);
    free(connection->timer);
    connection->timer = NULL;
}
