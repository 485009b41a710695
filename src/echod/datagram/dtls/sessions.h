/* A worker's table of DTLS sessions, each from its good cookie to its close: who gets a place, who
 * loses one, and the time-outs. records.c gives the sessions their datagrams. */
#pragma once

#include "echod/datagram/peers.h"
#include "lib/tls/evidence.h"

/* Where the records of DTLS leave: each write of OpenSSL becomes one datagram. */
struct sender {
    struct datagram_context *context;
    const struct listener_entry *entry;
    struct flow flow;
    size_t payload_size; /* of the record that is being written */
    bool skips_faults;
    unsigned mtu;        /* of the handshake; 0 without a session */
    nanos longest_delay; /* that a fault may have given a datagram; no time-out counts it */
};

/* A wire that holds these bytes for the session, and sends what the session writes. */
struct tls_wire sender_wire(struct sender *, const char *received, size_t size);

/* Compared and signed as bytes. session_key_set clears the padding. */
struct session_key {
    const struct listen_socket *socket;
    struct in6_addr client;
    struct in6_addr asked;
    uint32_t scope;
    uint16_t port;
};

void session_key_set(struct session_key *, const struct listen_socket *, const struct flow *);

/* A datagram that waits for its handshake's turn. */
struct waiting_datagram {
    struct list_link link;
    size_t size;
    char bytes[];
};

struct dtls_session {
    struct client client; /* first */
    struct session_key key;
    struct sender sender; /* A reload moves its entry to the new listener set. */
    struct peer *peer;
    struct list_link peer_link;
    struct timer timer;

    SSL *ssl; /* NULL until its handshake has had its first turn */
    bool is_established;
    bool is_newcomer; /* The table was full, so it gets a place only if its handshake succeeds. */

    nanos excused_at; /* Its silence until then may be the fault of a full socket. */

    /* For the handshake. */
    char client_random[DTLS_RANDOM_SIZE];
    struct list waiting;
    struct list *queue; /* the one of the context's `handshakes` that it is in, or NULL */
    struct list_link queue_link;
    nanos queued_at;
    nanos waited_for_server;
    unsigned lost_flights;
    const char *failure;
    struct tls_evidence evidence;
};

void sessions_init(struct datagram_context *);

struct dtls_session *session_find(const struct datagram_context *, const struct session_key *);

/* NULL: a limit has refused the client, or memory is short. */
struct dtls_session *session_open(const struct sender *, const char *client_random);

/* Keeps a copy of the datagram, and queues the session. Its timer rests meanwhile. False: too much
 * is waiting already. */
bool session_queue(struct dtls_session *, const char *bytes, size_t size);

/* The session whose handshake has the next turn, or NULL. */
struct dtls_session *session_dequeue(struct datagram_context *);

/* Frees the first of the session's waiting datagrams. */
void session_drop_waiting(struct dtls_session *);

/* After a successful handshake. A newcomer evicts another session. False: it is refused. */
bool session_establish(struct dtls_session *);

/* Before a flight is sent again. A path may drop large datagrams with no word, so after two losses
 * the flights go in small ones. */
void session_note_lost_flight(struct dtls_session *);

/* Sets the timer for the next retransmission or time-out. */
void session_schedule(struct dtls_session *);

/* Sends close_notify where the reason calls for it, and frees the session. */
void session_end(struct dtls_session *, enum close_reason);

/* Before the worker leaves its listener set for this one, which may be NULL. A session ends unless
 * its socket goes on with DTLS. */
void sessions_follow(struct datagram_context *, const struct listener_set *);
