#include "echo/splice_pipe.h"

#include <fcntl.h>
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

ssize_t splice_pipe_empty(const struct splice_pipe *pipe, int socket, size_t size)
{
    return splice(pipe->read_end, NULL, socket, NULL, size, SPLICE_F_NONBLOCK);
}
