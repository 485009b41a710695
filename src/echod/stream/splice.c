#include "echod/stream/splice.h"

#include "echod/stream/input.h"
#include "echod/stream/output.h"
#include "echod/stream/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

enum { PIPE_SIZE = 256 * 1024 };

bool splice_pipe_open(struct splice_pipe *pipe)
{
    int ends[2] = { -1, -1 };
    bool opened = pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0;
    *pipe = (struct splice_pipe){ ends[0], ends[1],
                                  opened && fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE) >= 0 };
    return opened;
}

void splice_pipe_close(struct splice_pipe *pipe)
{
    if (pipe->read_end < 0)
        return;
    close(pipe->read_end);
    close(pipe->write_end);
}

/* As recv. What went in must come out before any other connection has a turn. */
static ssize_t splice_pipe_fill(const struct splice_pipe *pipe, int socket)
{
    return splice(socket, NULL, pipe->write_end, NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
}

/* Moves at most `piece_size` bytes in each system call. Returns how many bytes the socket took. If
 * that is less than `size`, errno says why. */
static size_t splice_pipe_empty(const struct splice_pipe *pipe, int socket, size_t size,
                                size_t piece_size)
{
    size_t sent = 0;
    while (sent < size) {
        size_t piece = MIN(size - sent, piece_size);
        unsigned flags = SPLICE_F_NONBLOCK | (sent + piece < size ? SPLICE_F_MORE : 0);
        errno = EAGAIN;
        ssize_t moved = splice(pipe->read_end, NULL, socket, NULL, piece, flags);
        if (moved <= 0)
            break;
        sent += (size_t)moved;
    }
    return sent;
}

/* gVisor before February 2024 repeats the first 64 KiB of a larger splice from a pipe. ring_open
 * fails under gVisor, so only a worker without a ring needs this limit, which costs speed. */
enum { GVISOR_SPLICE_MAX = 64 * 1024 };

static bool can_splice(const struct connection *connection)
{
    return connection->is_bulk && connection->state == STATE_SERVING &&
           connection->transport == &plain_transport && connection->service->can_splice &&
           !connection->filter && connection->context->pipe.is_usable &&
           !log_enabled(LEVEL_TRACE) && connection_room(connection, PIPE_SIZE) == PIPE_SIZE;
}

/* Whatever became of the connection, its bytes must not stay in the pipe for the next one. */
static void take_back_from_pipe(struct connection *connection, size_t size)
{
    struct stream_context *context = connection->context;
    char *room = output_extend_unsent(connection, size);
    if (room && read(context->pipe.read_end, room, size) == (ssize_t)size)
        return;
    connection_end(connection, CLOSED_ERROR);
    while (read(context->pipe.read_end, context->buffers->received, BULK_READ_SIZE) > 0)
        continue;
}

bool splice_try_echo(struct connection *connection)
{
    if (!can_splice(connection))
        return false;
    const struct splice_pipe *pipe = &connection->context->pipe;
    ssize_t filled = splice_pipe_fill(pipe, connection->fd);
    if (filled < 0 && errno != EAGAIN) {
        connection_fail(connection);
        return true;
    }
    /* Only recv gets past a TCP urgent byte, and can tell that from the end of the stream. */
    if (filled <= 0)
        return false;

    size_t size = (size_t)filled;
    input_note_read(connection, size);
    connection_count(connection, size, size);
    size_t piece_size = connection->context->ring ? size : GVISOR_SPLICE_MAX;
    size_t sent = splice_pipe_empty(pipe, connection->fd, size, piece_size);
    if (sent == size)
        return true;
    if (errno != EAGAIN)
        connection_fail(connection);
    take_back_from_pipe(connection, size - sent);
    return true;
}
