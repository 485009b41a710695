/* The pipe through which a worker echoes bulk data without copying it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct splice_pipe {
    int read_end;
    int write_end;
    bool is_usable; /* a pipe that could not grow is slower than copying */
};

/* False, with errno. splice_pipe_close is safe either way. */
bool splice_pipe_open(struct splice_pipe *);
void splice_pipe_close(struct splice_pipe *);

/* As recv. What went in must come out before any other connection has a turn. */
ssize_t splice_pipe_fill(const struct splice_pipe *, int socket);

/* Moves at most `piece_size` bytes in each system call. Returns how many bytes the socket took. If
 * that is less than `size`, errno says why. */
size_t splice_pipe_empty(const struct splice_pipe *, int socket, size_t size, size_t piece_size);
