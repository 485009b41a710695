#include "echod/stream/output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static ssize_t send_some(const struct connection *connection, const char *bytes, size_t size)
{
    ssize_t sent = send(connection->fd, bytes, size, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

/* Turns a count or -errno into a count. An error ends the connection. */
static size_t count_sent(struct connection *connection, ssize_t result)
{
    if (result > 0) {
        connection_note_activity(connection);
        return (size_t)result;
    }
    if (result < 0 && result != -EAGAIN) {
        errno = (int)-result;
        connection_fail(connection);
    }
    return 0;
}

char *output_extend_unsent(struct connection *connection, size_t size)
{
    if (connection->state == STATE_CLOSED)
        return NULL;
    const struct unsent before = connection->unsent ? *connection->unsent : (struct unsent){ 0 };
    struct unsent *grown = realloc(connection->unsent, sizeof *grown + before.end + size);
    if (!grown) {
        connection_fail(connection);
        return NULL;
    }
    *grown = (struct unsent){ .start = before.start, .end = before.end + size };
    connection->unsent = grown;
    connection_charge(connection, (long long)size);
    return grown->bytes + before.end;
}

static void keep_unsent(struct connection *connection, const char *bytes, size_t size)
{
    char *room = size > 0 ? output_extend_unsent(connection, size) : NULL;
    if (room)
        memcpy(room, bytes, size);
}

struct socket_transfer output_take(struct connection *connection)
{
    struct stream_buffers *buffers = connection->context->buffers;
    struct socket_transfer transfer = { .fd = connection->fd,
                                        .bytes = buffers->output + buffers->output_start,
                                        .size = buffers->output_end - buffers->output_start };
    buffers->output_start = buffers->output_end;
    /* New bytes must not overtake older ones. */
    if (connection->unsent) {
        keep_unsent(connection, transfer.bytes, transfer.size);
        transfer.size = 0;
    }
    return transfer;
}

void output_note_sent(struct connection *connection, const struct socket_transfer *transfer)
{
    size_t sent = count_sent(connection, transfer->result);
    keep_unsent(connection, transfer->bytes + sent, transfer->size - sent);
}

void output_end_batch(struct stream_context *context)
{
    context->buffers->output_start = context->buffers->output_end = 0;
}

void output_flush(struct connection *connection)
{
    struct stream_buffers *buffers = connection->context->buffers;
    size_t start = buffers->output_start;
    if (buffers->output_end == start)
        return;
    struct socket_transfer transfer = output_take(connection);
    buffers->output_start = buffers->output_end = start;
    if (transfer.size == 0)
        return;
    transfer.result = send_some(connection, transfer.bytes, transfer.size);
    output_note_sent(connection, &transfer);
}

void output_write(struct connection *connection, const char *bytes, size_t size)
{
    struct stream_buffers *buffers = connection->context->buffers;
    if (size > sizeof buffers->output - buffers->output_end)
        output_flush(connection);
    if (connection->state == STATE_CLOSED)
        return;
    if (size > sizeof buffers->output - buffers->output_end) {
        keep_unsent(connection, bytes, size);
        return;
    }
    memcpy(buffers->output + buffers->output_end, bytes, size);
    buffers->output_end += size;
}

void output_send_unsent(struct connection *connection)
{
    struct unsent *unsent = connection->unsent;
    if (!unsent)
        return;
    unsent->start += count_sent(connection, send_some(connection, unsent->bytes + unsent->start,
                                                      unsent->end - unsent->start));
    if (unsent->start == unsent->end)
        output_free_unsent(connection);
}

size_t output_unsent_size(const struct connection *connection)
{
    return connection->unsent ? connection->unsent->end - connection->unsent->start : 0;
}

void output_free_unsent(struct connection *connection)
{
    if (!connection->unsent)
        return;
    connection_charge(connection, -(long long)connection->unsent->end);
    free(connection->unsent);
    connection->unsent = NULL;
}
