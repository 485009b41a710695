/* Many receives, or many sends, for the price of one system call, through io_uring.
 * No transfer waits for its socket, and none is under way once a call has returned. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum { RING_CAPACITY = 32 };

struct socket_transfer {
    int fd;
    char *bytes;
    size_t size;
    ssize_t result; /* as from recv or send, but a failure is -errno */
};

struct ring;

/* NULL, with errno set, also without liburing, on an old kernel, or in a sandbox that forbids it.
 */
struct ring *ring_open(void);
void ring_close(struct ring *);

/* False: the ring has failed and must be closed. The transfers that it did not try say -EAGAIN. */
bool ring_receive(struct ring *, struct socket_transfer *, unsigned count);
bool ring_send(struct ring *, struct socket_transfer *, unsigned count);
