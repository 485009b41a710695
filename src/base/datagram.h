/* Datagrams that are answered from the address that was asked, also on a wildcard socket. */
#pragma once

#include "base/address.h"

#include <sys/types.h>

struct datagram {
    union socket_address peer;
    socklen_t peer_size;
    struct address asked;
    bool is_for_many; /* a broadcast or a multicast */
};

/* Before the socket is bound, so that no datagram lacks the address. */
bool datagram_prepare_socket(int fd, bool is_ipv4);

/* As recv and send. */
ssize_t datagram_receive(int fd, struct datagram *, void *payload, size_t capacity);
ssize_t datagram_answer(int fd, const struct datagram *, const void *payload, size_t size);
