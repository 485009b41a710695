/* The bytes of one connected, non-blocking socket, below any TLS. It hides the errors that concern
 * only one datagram, and keeps what may explain a failure. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/train.h"
#include "lib/loop/ring.h"

#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { WIRE_FIRST_BYTES = 64 };

/* Starts zeroed, but for the first three members. It must not move while it has a BIO. */
struct wire {
    int fd;
    bool is_datagram;
    bool splits_first_write; /* into two segments, with a pause between them */

    const SSL *tls;
    nanos resumes_at; /* the end of that pause, by the real clock */
    bool has_ended;
    size_t first_size;
    char first_bytes[WIRE_FIRST_BYTES]; /* of those that came */

    size_t last_sent_size;
    uint32_t reported_mtu; /* by the latest error about a datagram that was too large */
    bool is_own_mtu;       /* That error came from this machine, and not from a router. */
    bool sees_fragments;   /* Set it after IP_RECVFRAGSIZE, to have the next member filled. */
    bool was_fragmented;   /* the latest datagram that came */
    ssize_t bytes_until_look;
    bool has_been_full;

    bool sends_trains;
    bool takes_trains;
    struct train train; /* what the latest read of a UDP socket has brought */
    /* A ring has already made the next call of that kind, and this is its result. */
    const struct socket_transfer *done_receive;
    const struct socket_transfer *done_send;
};

/* For a UDP socket, before it connects. */
void wire_prepare_datagrams(int fd, bool is_ipv4);

/* Sends trains from now on. Takes them too if so many datagrams of that size cannot fill the
 * buffer, since the kernel would count a dropped train as one datagram. */
void wire_use_trains(struct wire *, size_t count, size_t size);

/* Makes TCP's receive window fit so many bytes now, which the kernel's tuning may take long to do.
 */
void wire_widen_window(const struct wire *, size_t size);

/* As recv and send. A datagram that is dropped on its way counts as sent. */
ssize_t wire_receive(struct wire *, char *bytes, size_t capacity);
ssize_t wire_send(struct wire *, const char *bytes, size_t size);

/* As send. 0: the kernel has refused it, and `sends_trains` is now false. */
ssize_t wire_send_train(struct wire *, const char *bytes, const struct train *);

/* Makes the session read and write through the wire. False without memory. */
bool wire_attach(struct wire *, SSL *);

/* The datagrams that this machine has dropped: for a full buffer, and for another cause. */
struct wire_drops {
    uint32_t overflowed;
    uint32_t discarded;
};

struct wire_drops wire_count_drops(struct wire *);
