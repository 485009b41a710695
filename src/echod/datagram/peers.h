/* The UDP clients for which a worker holds memory, by listener and address. An IPv6 client may have
 * a whole /64 to send from, so that counts as one address. */
#pragma once

#include "echod/datagram/context.h"

struct peer {
    struct peer_key {
        struct in6_addr network;
        struct counters *counters; /* They stand for the listener, across reloads. */
    } key;
    long long held;
    struct list sessions; /* of DTLS, without the newcomers */
    size_t session_count;
    size_t newcomer_count;
    struct list_link link;
};

/* NULL if nothing is held for it. */
struct peer *peer_find(const struct datagram_context *, const struct listener *,
                       const struct address *);

/* Finds or makes the peer, and charges it. NULL without memory. */
struct peer *peer_charge_first(struct datagram_context *, const struct listener *,
                               const struct address *, long long size);

/* A negative change gives bytes back. The peer is freed once it holds none. */
void peer_charge(struct datagram_context *, struct peer *, long long change);
