#include "echod/stream/splice_pipe.h"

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

ssize_t splice_pipe_fill(const struct splice_pipe *pipe, int socket)
{
    return splice(socket, NULL, pipe->write_end, NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
}

size_t splice_pipe_empty(const struct splice_pipe *pipe, int socket, size_t size, size_t piece_size)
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
