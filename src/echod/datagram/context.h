/* What UDP sockets need of their worker. The worker owns it, and only that thread touches it. */
#pragma once

#include "echod/client/client_list.h"
#include "echod/client/server.h"
#include "echod/datagram/message.h"
#include "echod/datagram/rate_table.h"
#include "echod/listener/listener_set.h"
#include "lib/loop/timers.h"
#include "lib/loop/turn.h"
#include "lib/tls/dtls.h"

/* All UDP sockets of a worker share these. Only the pages that datagrams fill take memory. */
struct datagram_buffers {
    struct receive_batch received;
    char replies[REPLY_BATCH * DATAGRAM_SIZE_MAX];
    char greeting[GREETING_MAX];
    char decrypted[TLS_RECORD_SIZE];
};

/* Handshakes that have begun are finished before new ones begin, so that a crowd which is too large
 * for the time-outs does not end with every handshake half done. */
enum handshake_queue { HANDSHAKES_BEGUN, HANDSHAKES_NEW, HANDSHAKE_QUEUE_COUNT };

/* The worker sets the members up to `timers`, and zeroes the rest. */
struct datagram_context {
    struct loop *loop;
    struct server *server;
    struct turn *turn;
    struct timers *timers;

    const struct listener_set *set; /* NULL while no listener has UDP */
    struct list ready;              /* sockets with datagrams, in the order of their turns */
    struct list held;               /* replies that wait for udp_delay_ms */
    struct list due;                /* those of them whose time has come */
    size_t newly_held;              /* since due replies were last sent */
    struct event retry;

    /* These three are made for the worker's first socket. */
    struct datagram_buffers *buffers;
    struct rate_table *rates;
    unsigned char cookie_secret[DTLS_SECRET_SIZE];

    struct list peers;
    void *peers_by_key; /* a tsearch tree */

    struct client_list sessions;
    void *sessions_by_key; /* a tsearch tree */
    size_t newcomer_count;
    struct list handshakes[HANDSHAKE_QUEUE_COUNT];
    nanos handshake_time; /* what they took in the last turn */
};
