#include "echod/stream/input.h"

#include "echod/stream/faults/filter.h"
#include "echod/stream/opening.h"
#include "echod/stream/serving.h"
#include "lib/base/socket.h"

#include <errno.h>

/* From this size on, splice is cheaper than a copy. With io_uring, it is SMALL_READ_SIZE. */
enum { UNBATCHED_BULK_SIZE = 2048 };

bool input_is_wanted(const struct connection *connection)
{
    if (connection->peer_has_ended || connection->state == STATE_CLOSED)
        return false;
    if (connection->filter && filter_read_room(connection, 1) == 0)
        return false;
    /* A closing connection discards its input, so reading cannot add to what it holds. */
    if (connection->client.held == 0 || connection_is_closing(connection))
        return true;
    return !connection->unsent && connection_may_hold(connection, LEAST_ROOM);
}

size_t input_room(const struct connection *connection, size_t most)
{
    return connection_room(connection,
                           connection->filter ? filter_read_room(connection, most) : most);
}

void input_note_read(struct connection *connection, size_t size)
{
    connection->context->last_heard = connection;
    connection->is_bulk =
        size >= (connection->context->ring ? SMALL_READ_SIZE : UNBATCHED_BULK_SIZE);
    /* Input that is only discarded must not keep a client that never reads from its time-out. */
    if (!connection_is_closing(connection))
        connection_note_activity(connection);
}

static void trace(const struct connection *connection, const struct payload *payload)
{
    const struct client *client = &connection->client;
    log_hex_dump(
        &client->address, client->received, payload->bytes, payload->size,
        FIELDS(field_text("listener", client->listener->name), field_number("id", client->id)));
}

static void push_payload(struct connection *connection, const char *wire, size_t size)
{
    const struct payload payload = connection->transport->decode(connection, wire, size);
    if (log_enabled(LEVEL_TRACE))
        trace(connection, &payload);
    connection_count(connection, payload.size, 0);
    if (payload.size > 0 && connection->state == STATE_SERVING)
        serving_push(connection, payload.bytes, payload.size);
    if (payload.is_last && connection->state == STATE_SERVING)
        serving_end_input(connection);
}

static void push_bytes(struct connection *connection, const char *wire, size_t size)
{
    input_note_read(connection, size);
    size_t used = connection->state == STATE_OPENING ? opening_push(connection, wire, size) : 0;
    if (connection->filter)
        filter_note_read(connection, size, used);
    /* The kernel, too, resets a connection that is closed with unread input. */
    if (used < size && connection->state == STATE_CLOSED)
        socket_reset_on_close(connection->fd);
    else if (used < size)
        push_payload(connection, wire + used, size - used);
}

/* The transport never learns of a bare FIN, after which OpenSSL would refuse to write. */
static void push_end(struct connection *connection)
{
    connection->peer_has_ended = true;
    if (connection->state == STATE_SERVING)
        serving_end_input(connection);
    else
        connection_end(connection, CLOSED_EOF);
}

void input_push(struct connection *connection, const struct socket_transfer *transfer)
{
    if (transfer->result > 0) {
        push_bytes(connection, transfer->bytes, (size_t)transfer->result);
    } else if (transfer->result == 0) {
        push_end(connection);
    } else if (transfer->result != -EAGAIN) {
        errno = (int)-transfer->result;
        connection_fail(connection);
    }
}

bool input_read(struct connection *connection, size_t size)
{
    struct socket_transfer transfer = { .bytes = connection->context->buffers->received };
    transfer.result = recv(connection->fd, transfer.bytes, size, 0);
    if (transfer.result < 0)
        transfer.result = -errno;
    input_push(connection, &transfer);
    return transfer.result != -EAGAIN;
}
