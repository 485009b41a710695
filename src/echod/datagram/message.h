/* Receives and sends trains of datagrams in batches, with one system call for each batch. A reply
 * leaves from the address that its request was sent to, also on a wildcard socket. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/macros.h"
#include "lib/base/train.h"

#include <sys/types.h>

enum {
    /* Trains. It bounds one socket's turn, so that a flood cannot starve the worker's other
       clients. */
    RECEIVE_BATCH = 16,
    REPLY_BATCH = TRAIN_LENGTH_MAX + 1, /* the last reply may have a duplicate */
    DATAGRAM_SIZE_MAX = 65536,
};

/* The two ends of a datagram, which its reply needs too. */
struct flow {
    union socket_address peer;
    socklen_t peer_size;
    struct address asked; /* where it was sent to; the port is not set */
    bool came_in_train;
};

struct datagram {
    struct flow flow;
    bool is_for_many; /* a broadcast or a multicast */
    /* Over IPv6. It shows a sender on this machine whose address is only in a local route. */
    bool came_by_loopback;
    const char *bytes;
    size_t size;
};

/* An IPv4 datagram on an IPv6 socket brings both kinds of packet information. */
struct control_data {
    _Alignas(
        struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct in_pktinfo)) +
                                   CMSG_SPACE(sizeof(struct in6_pktinfo)) + TRAIN_CONTROL_SIZE];
};

struct receive_batch {
    struct datagram datagrams[RECEIVE_BATCH]; /* each train's first, but for its size */
    struct train trains[RECEIVE_BATCH];
    struct mmsghdr headers[RECEIVE_BATCH];
    struct iovec parts[RECEIVE_BATCH];
    struct control_data controls[RECEIVE_BATCH];
    /* The spare line keeps the datagrams from all falling into the same sets of the CPU's cache. */
    char bytes[RECEIVE_BATCH][DATAGRAM_SIZE_MAX + CACHE_LINE];
};

/* Once, before the batch is first used. */
void message_prepare_batch(struct receive_batch *);

/* Fills `datagrams` and `trains` with up to `most` that wait, and returns how many that was. */
unsigned message_receive(int fd, struct receive_batch *, unsigned most);

/* One datagram to send. It points at its flow and its bytes. */
struct reply {
    const struct flow *flow;
    const char *bytes;
    size_t size;
    size_t overhead; /* how many of the bytes are those of DTLS, and not payload */
    bool is_duplicate;
    int failure; /* 0, until the send fails with this errno */
};

/* Sends up to REPLY_BATCH replies, in order. Neighbours leave as one train if their requests came
 * in trains: a filter or a queue on the path may treat a train as one long packet. A reply that the
 * kernel refuses costs the others nothing. */
void message_send(int fd, bool is_wildcard, struct reply *, unsigned count);
