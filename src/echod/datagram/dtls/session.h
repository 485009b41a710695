/* One client's DTLS session, from its good cookie to its end. To the limits, the log and the
 * metrics it is a connection. */
#pragma once

#include "echod/client/client_facts.h"
#include "echod/datagram/dtls/sender.h"
#include "lib/tls/evidence.h"

/* Compared and signed as bytes. session_key_set clears the padding. */
struct session_key {
    const struct listen_socket *socket;
    struct in6_addr client;
    struct in6_addr asked;
    uint32_t scope;
    uint16_t port;
};

struct dtls_session {
    struct session_key key;          /* first, so that a key alone finds the session */
    struct sender sender;            /* A reload moves its entry to the new listener set. */
    struct accepted_socket accepted; /* It keeps its first listener across reloads. */
    SSL *ssl;
    char client_random[DTLS_RANDOM_SIZE];
    bool is_established;
    const char *failure; /* of the handshake */
    struct tls_evidence evidence;
    struct timer timer;
    nanos opened_at;
    nanos last_activity;
    uint64_t received;
    uint64_t sent;
    struct list_link link;
};

void session_key_set(struct session_key *, const struct listen_socket *, const struct flow *);
struct dtls_session *session_find(const struct datagram_context *, const struct session_key *);

/* Takes the SSL, also when it fails. NULL: a limit has refused the client, or memory is short. */
struct dtls_session *session_open(const struct sender *, SSL *, const char *client_random);

/* Sets the timer for the next retransmission or time-out. */
void session_schedule(struct dtls_session *);

/* Sends close_notify where the reason calls for it, and frees the session. */
void session_end(struct dtls_session *, enum close_reason);

/* Before the worker leaves its listener set for this one, which may be NULL. A session ends unless
 * its socket goes on with DTLS. */
void sessions_follow(struct datagram_context *, const struct listener_set *);

/* Fills the rest of the slice. Only one listing may be under way. */
void sessions_list(struct datagram_context *, struct listing_slice *);
