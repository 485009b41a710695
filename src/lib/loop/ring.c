#include "lib/loop/ring.h"

#include <errno.h>
#include <stdlib.h>

#ifdef HAVE_LIBURING

#include <liburing.h>

struct ring {
    struct io_uring queues;
};

struct ring *ring_open(void)
{
    struct ring *ring = malloc(sizeof *ring);
    if (!ring)
        return NULL;
    int result = io_uring_queue_init(RING_CAPACITY, &ring->queues, 0);
    /* This feature came with Linux 5.12. Some earlier kernels have a ring, but no socket calls in
     * it. gVisor lacks the feature too, which stream/splice.c relies on. */
    if (result == 0 && !(ring->queues.features & IORING_FEAT_NATIVE_WORKERS)) {
        io_uring_queue_exit(&ring->queues);
        result = -ENOSYS;
    }
    if (result == 0)
        return ring;
    free(ring);
    errno = -result;
    return NULL;
}

void ring_close(struct ring *ring)
{
    if (ring)
        io_uring_queue_exit(&ring->queues);
    free(ring);
}

static bool submit_and_wait(struct ring *ring, int operation, unsigned flags,
                            struct socket_transfer *transfers, unsigned count)
{
    for (struct socket_transfer *each = transfers; each < transfers + count; each++) {
        struct io_uring_sqe *request = io_uring_get_sqe(&ring->queues);
        io_uring_prep_rw(operation, request, each->fd, each->bytes, (unsigned)each->size, 0);
        /* Without this flag the ring would wait, even on a non-blocking socket. */
        request->msg_flags = flags | MSG_DONTWAIT;
        io_uring_sqe_set_data(request, each);
        each->result = -EAGAIN;
    }
    int submitted = io_uring_submit(&ring->queues);
    /* A submitted transfer without a completion may have happened, so it must not be repeated. */
    for (int i = 0; i < submitted; i++)
        transfers[i].result = -EIO;
    for (int i = 0; i < submitted; i++) {
        struct io_uring_cqe *answer;
        int result;
        while ((result = io_uring_wait_cqe(&ring->queues, &answer)) == -EINTR)
            continue;
        if (result < 0) {
            errno = -result;
            return false;
        }
        struct socket_transfer *transfer = io_uring_cqe_get_data(answer);
        transfer->result = answer->res;
        io_uring_cqe_seen(&ring->queues, answer);
    }
    if (submitted == (int)count)
        return true;
    errno = submitted < 0 ? -submitted : ENOMEM;
    return false;
}

bool ring_receive(struct ring *ring, struct socket_transfer *transfers, unsigned count)
{
    return submit_and_wait(ring, IORING_OP_RECV, 0, transfers, count);
}

bool ring_send(struct ring *ring, struct socket_transfer *transfers, unsigned count)
{
    return submit_and_wait(ring, IORING_OP_SEND, MSG_NOSIGNAL, transfers, count);
}

#else

struct ring *ring_open(void)
{
    errno = ENOSYS;
    return NULL;
}

void ring_close(struct ring *ring)
{
}

bool ring_receive(struct ring *ring, struct socket_transfer *transfers, unsigned count)
{
    abort();
}

bool ring_send(struct ring *ring, struct socket_transfer *transfers, unsigned count)
{
    abort();
}

#endif
