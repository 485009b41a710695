/* What DTLS needs beyond tls/session.h: cookies, records one at a time, and retransmission. */
#pragma once

#include "lib/base/clock.h"
#include "lib/tls/session.h"

enum { DTLS_RANDOM_SIZE = 32, DTLS_SECRET_SIZE = 32, DTLS_CLIENT_SIZE_MAX = 128 };

void dtls_configure(SSL_CTX *);

/* The size of the record at the start of these bytes, with its header. 0: there is no whole one. */
size_t dtls_record_size(const char *bytes, size_t size);

/* The client's random bytes, if the datagram starts with the start of a ClientHello. Else NULL. */
const char *dtls_hello_random(const char *datagram, size_t size);

/* For a datagram that has a dtls_hello_random: whether its list of versions leaves out 1.2. */
bool dtls_hello_needs_1_3(const char *datagram, size_t size);

/* What a cookie proves: that whoever sent the hello can receive at its address. */
struct dtls_challenge {
    const unsigned char *secret; /* DTLS_SECRET_SIZE random bytes */
    const void *client;          /* bytes that stand for the client and its hello */
    size_t client_size;
    nanos now;
    nanos issued_after; /* An older cookie is not taken. */
};

/* For a wire that holds the record of a hello. It keeps nothing, and is cheap. TLS_DONE: the cookie
 * is good. TLS_NEEDS_INPUT: the client has been asked for one. */
enum tls_result dtls_check_cookie(const struct tls_wire *, const struct dtls_challenge *);

/* Gives that hello to a session from tls_session_accept, which can then shake hands. */
bool dtls_take_hello(SSL *, struct tls_wire *);

/* Whether the session may be given this record. Anyone can forge one, and OpenSSL ends a session
 * over some that it should ignore. `mtu` is the session's, from which the size of a record's parts
 * follows. */
bool dtls_is_plausible(const SSL *, size_t mtu, const char *record, size_t size);

/* Whether the record claims to hold payload. */
bool dtls_is_payload(const char *record);

/* TLS_DONE: *size bytes of one record are in `payload`. */
enum tls_result dtls_read(SSL *, struct tls_wire *, char payload[static TLS_RECORD_SIZE],
                          size_t *size);

/* How long until the last flight is due to be sent again, or NEVER. */
nanos dtls_time_to_retransmit(SSL *);

/* Does nothing before that time. False: OpenSSL has given up; see tls_diagnose. */
bool dtls_retransmit(SSL *, struct tls_wire *);
