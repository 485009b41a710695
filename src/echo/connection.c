#include "echo/connection.h"

#include "base/socket.h"
#include "echo/timer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void log_shortage(struct worker *worker, const struct accepted_socket *accepted)
{
    log_limited(&worker->shortages, 1, "connection dropped listener=%s client=%s cause=\"%m\"",
                QUOTED(accepted->listener->name), ADDRESS_TEXT(&accepted->client));
}

struct connection *connection_new(struct worker *worker, const struct accepted_socket *accepted)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) {
        log_shortage(worker, accepted);
        server_dismiss(worker->server, accepted);
        return NULL;
    }
    *connection =
        (struct connection){ .worker = worker, .accepted = *accepted, .opened_at = clock_now() };
    connection->counts = &accepted->listener->counters->by_worker[accepted->worker];
    counter_add(&connection->counts->accepted, 1);
    LIST_INSERT_HEAD(&worker->connections, connection, link);
    return connection;
}

void connection_announce(struct connection *connection)
{
    const struct accepted_socket *accepted = &connection->accepted;
    if (!connection->is_announced)
        log_debug("opened listener=%s client=%s worker=%d", QUOTED(accepted->listener->name),
                  ADDRESS_TEXT(&accepted->client), accepted->worker);
    connection->is_announced = true;
}

static void destroy(struct connection *connection)
{
    struct worker *worker = connection->worker;
    const struct accepted_socket *accepted = &connection->accepted;
    connection_announce(connection);
    connection_enter(connection, NULL, NULL);
    counter_add(&connection->counts->closed[connection->reason], 1);
    log_debug("closed listener=%s client=%s worker=%u bytes=%" PRIu64 " seconds=%.3f reason=%s",
              QUOTED(accepted->listener->name), ADDRESS_TEXT(&accepted->client),
              loop_index(worker->loop), connection->echoed,
              clock_seconds(clock_now() - connection->opened_at),
              close_reason_names[connection->reason]);

    if (connection->transport->release)
        connection->transport->release(connection);
    if (connection->watched)
        event_del(&connection->event);
    timer_free(connection);
    server_dismiss(worker->server, accepted);
    LIST_REMOVE(connection, link);
    free(connection->pending);
    free(connection);
    worker_check_drained(worker);
}

static size_t count_or_fail(struct connection *connection, ssize_t result)
{
    if (result < 0 && result != -EAGAIN) {
        errno = (int)-result;
        connection_fail(connection);
    }
    return result < 0 ? 0 : (size_t)result;
}

static ssize_t send_some(const struct connection *connection, const char *bytes, size_t size)
{
    ssize_t sent = send(connection->accepted.fd, bytes, size, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

static ssize_t receive_some(const struct connection *connection, size_t capacity, int flags)
{
    char *room = connection->worker->scratch->received;
    const struct transfer *fed = connection->worker->fed;
    size_t held = 0;
    if (fed) {
        held = fed->result < 0 ? 0 : (size_t)fed->result;
        memcpy(room, fed->bytes, held);
        /* A full transfer may have cut a message, whose rest should not wait for a turn. */
        if (held < fed->size)
            return fed->result;
    }
    ssize_t size = recv(connection->accepted.fd, room + held, capacity - held, flags);
    if (size < 0)
        return held > 0 ? (ssize_t)held : -errno;
    return (ssize_t)held + size;
}

void connection_note_sent(struct connection *connection, ssize_t result)
{
    struct pending *pending = connection->pending;
    pending->sent += count_or_fail(connection, result);
    if (pending->sent < pending->size)
        return;
    free(pending);
    connection->pending = NULL;
    if (connection->stage->flushed)
        connection->stage->flushed(connection);
}

static void flush(struct connection *connection)
{
    const struct pending *pending = connection->pending;
    connection_note_sent(connection, send_some(connection, pending->bytes + pending->sent,
                                               pending->size - pending->sent));
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    if (connection->timer)
        timer_note_activity(connection);
    if (connection->pending)
        flush(connection);
    else if (!connection->stage->reads_in_batches ||
             !batch_add(&connection->worker->batch, connection))
        connection->stage->read(connection);
    connection_settle(connection);
}

static void watch(struct connection *connection, short wanted)
{
    if (connection->watched)
        event_del(&connection->event);
    connection->watched = wanted;
    if (!wanted)
        return;
    event_assign(&connection->event, loop_base(connection->worker->loop), connection->accepted.fd,
                 (short)(wanted | EV_PERSIST), on_ready, connection);
    if (event_add(&connection->event, NULL) < 0)
        connection_fail(connection);
}

void connection_settle(struct connection *connection)
{
    connection->worker->work++;
    /* Not reading while bytes are pending is the back-pressure. */
    short wanted = connection->is_paused ? 0 : EV_READ;
    if (connection->pending)
        wanted = EV_WRITE;
    if (wanted != connection->watched && !connection->is_closed)
        watch(connection, wanted);
    if (connection->is_closed)
        destroy(connection);
}

void connection_enter(struct connection *connection, const struct stage *stage, void *state)
{
    if (connection->is_batched)
        batch_remove(&connection->worker->batch, connection);
    if (connection->stage && connection->stage->leave)
        connection->stage->leave(connection);
    connection->stage = stage;
    connection->stage_state = state;
    connection->is_paused = false;
}

void connection_free_stage_state(struct connection *connection)
{
    free(connection->stage_state);
}

bool connection_holds_bytes(const struct connection *connection)
{
    return connection->pending || (connection->stage->owes && connection->stage->owes(connection));
}

size_t connection_read(struct connection *connection, size_t capacity, int flags)
{
    ssize_t result = receive_some(connection, capacity, flags);
    if (result == 0)
        connection->peer_has_ended = true;
    return count_or_fail(connection, result);
}

void connection_feed(struct connection *connection, const struct transfer *transfer)
{
    connection->worker->fed = transfer;
    connection->stage->read(connection);
    connection->worker->fed = NULL;
}

char *connection_reserve(struct connection *connection, size_t size)
{
    if (connection->is_closed)
        return NULL;
    const struct pending before =
        connection->pending ? *connection->pending : (struct pending){ 0 };
    struct pending *grown = realloc(connection->pending, sizeof *grown + before.size + size);
    if (!grown) {
        connection_fail(connection);
        return NULL;
    }
    grown->sent = before.sent;
    grown->size = before.size + size;
    connection->pending = grown;
    return grown->bytes + before.size;
}

void connection_write(struct connection *connection, const char *bytes, size_t size)
{
    bool must_wait = connection->pending || connection->is_closed || connection->worker->fed;
    size_t sent = must_wait ? 0 : count_or_fail(connection, send_some(connection, bytes, size));
    char *room = sent < size ? connection_reserve(connection, size - sent) : NULL;
    if (room)
        memcpy(room, bytes + sent, size - sent);
}

struct input connection_receive(struct connection *connection)
{
    const struct input input = connection->transport->receive(connection);
    counter_add(&connection->counts->received_bytes, input.size);
    if (log_enabled(LEVEL_TRACE))
        log_hex_dump(ADDRESS_TEXT(&connection->accepted.client), connection->echoed, input.text,
                     input.size);
    return input;
}

void connection_echo(struct connection *connection, const char *text, size_t size)
{
    connection->echoed += size;
    counter_add(&connection->counts->sent_bytes, size);
    connection->transport->send(connection, text, size);
}

void connection_close(struct connection *connection, enum close_reason reason)
{
    if (!connection->is_closed && !connection->is_finishing)
        connection->reason = reason;
    connection->is_closed = true;
}

void connection_fail(struct connection *connection)
{
    if (errno == ENOMEM || errno == ENOSPC)
        log_shortage(connection->worker, &connection->accepted);
    bool was_reset = errno == ECONNRESET || errno == EPIPE;
    connection_close(connection, was_reset ? CLOSED_RESET : CLOSED_ERROR);
}

void connection_cut(struct connection *connection, enum close_reason reason)
{
    if (connection_holds_bytes(connection))
        socket_reset_on_close(connection->accepted.fd);
    connection_close(connection, reason);
}

void connection_abort(struct connection *connection)
{
    /* A goodbye would tell a client that is still owed bytes that it has them all. */
    if (!connection_holds_bytes(connection) && !connection->is_finishing &&
        connection->transport->say_goodbye)
        connection->transport->say_goodbye(connection);
    connection_cut(connection, CLOSED_SHUTDOWN_TIMEOUT);
}
