#include "echod/stream/events.h"

#include "echod/client/client.h"
#include "echod/stream/closing.h"
#include "echod/stream/faults/filter.h"
#include "echod/stream/input.h"
#include "echod/stream/opening.h"
#include "echod/stream/output.h"
#include "echod/stream/restart.h"
#include "echod/stream/serving.h"
#include "echod/stream/transport.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* For a connection that is in no queue. */
static void work_queue_add(struct connection *connection, enum work_kind kind)
{
    struct work_queue *queue = &connection->context->queues[kind];
    list_append(&queue->waiting, &connection->queue_link);
    queue->length++;
    connection->queued_for = kind;
    /* A connection must not time out while it waits for the worker. events_settle sets the timer
     * again. */
    if (connection->timing && kind != WORK_CHEAP)
        timer_set(connection->context->timers, &connection->timing->timer, NEVER);
}

/* Does nothing to a connection that is in no queue. */
static void work_queue_remove(struct connection *connection)
{
    if (connection->queued_for == NOT_QUEUED)
        return;
    struct work_queue *queue = &connection->context->queues[connection->queued_for];
    list_remove(&queue->waiting, &connection->queue_link);
    queue->length--;
    connection->queued_for = NOT_QUEUED;
}

struct connection *work_queue_pop(struct work_queue *queue)
{
    struct connection *connection = list_item(queue->waiting.first, connection, queue_link);
    if (connection)
        work_queue_remove(connection);
    return connection;
}

static void begin(struct connection *connection, struct kept_state *kept)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (memory_counts_sockets(&connection->context->server->memory))
        socket_set(connection->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, KERNEL_UNSENT_MAX);
    /* Behind a proxy, the step that reads the header logs this, with the real client. */
    if (kept || !settings->proxy_protocol)
        client_log_opened(&connection->client);
    if (kept) {
        restart_resume(connection, kept);
        return;
    }
    if (settings->tcp_keepalive)
        socket_keep_alive(connection->fd, settings->tcp_keepalive);
    filter_open(connection);
    /* Steps that need no input run now, so a plain connection is serving at once. */
    if (connection->state == STATE_OPENING)
        opening_push(connection, "", 0);
}

/* NULL without memory. */
static struct connection *connection_new(struct stream_context *context,
                                         const struct accepted_socket *accepted)
{
    const struct client *client = &accepted->client;
    struct worker_counters *counters =
        counters_of_worker(client->listener->counters, (unsigned)client->worker);
    struct connection *connection = counters ? malloc(sizeof *connection) : NULL;
    if (!connection)
        return NULL;
    *connection = (struct connection){ .client = *client,
                                       .context = context,
                                       .transport = &plain_transport,
                                       .service = client->listener->service,
                                       .counters = counters,
                                       .fd = accepted->fd,
                                       .state = STATE_OPENING,
                                       .queued_for = NOT_QUEUED };
    client_open(&context->connections, &connection->client);
    return connection;
}

static void leave_worker(struct connection *connection)
{
    struct stream_context *context = connection->context;
    if (connection->watched)
        event_del(&connection->event);
    if (connection->timing)
        timer_set(context->timers, &connection->timing->timer, NEVER);
    work_queue_remove(connection);
    if (context->last_heard == connection)
        context->last_heard = NULL;
    context->kept_count -= connection->will_hand_over;
}

/* Counts and logs the end, and closes the socket. */
static void connection_destroy(struct connection *connection)
{
    opening_leave(connection);
    leave_worker(connection);
    if (connection->transport->release)
        connection->transport->release(connection);
    output_free_unsent(connection);
    filter_free(connection);
    /* Before the close, so that a client which sees that finds its place free. */
    client_close(&connection->context->connections, &connection->client, connection->reason);
    close(connection->fd);
    free(connection->timing);
    free(connection);
}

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
    int fd = connection->fd;
    if (connection->state != STATE_LINGERING && socket_tcp_facts(fd).is_closed) {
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
    event_assign(&connection->event, connection->context->base, connection->fd,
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
    nanos fault_due = connection->filter ? filter_next_due(connection) : NEVER;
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
    filter_run(connection, true);
    if (connection->filter && filter_next_due(connection) <= clock_now())
        work_queue_add(connection, WORK_FAULT);
}

void events_begin(struct stream_context *context, struct accepted_socket accepted)
{
    turn_note_work(context->turn);
    struct connection *connection = connection_new(context, &accepted);
    if (!connection) {
        client_log_shortage(&accepted.client, &context->server->shortages);
        socket_reset_on_close(accepted.fd);
        accepted_socket_dismiss(context->server, &accepted);
        return;
    }
    begin(connection, accepted.kept);
    /* The client's first bytes have usually arrived by now, so reading at once saves a wait. */
    if (input_is_wanted(connection) && !opening_is_costly(connection))
        work_queue_add(connection, kind_of_work(connection));
    events_settle(connection);
}

void events_settle(struct connection *connection)
{
    /* Output comes first, since what is left of it decides all the rest. */
    output_flush(connection);
    if (connection->filter && connection->queued_for == NOT_QUEUED)
        send_due_faults(connection);

    /* Then whatever follows from a change of state. */
    if (connection->state > STATE_SERVING)
        opening_leave(connection);
    if (connection_is_closing(connection))
        closing_advance(connection);
    if (connection->context->drain_began_at)
        restart_update(connection);

    /* Last, the wait. A queued connection is settled again after its turn. */
    if (connection->state != STATE_CLOSED && connection->queued_for == NOT_QUEUED) {
        watch_socket(connection);
        set_timer(connection);
    }
    if (connection->state == STATE_CLOSED)
        connection_destroy(connection);
}
