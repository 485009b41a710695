/* TLS as a transform between buffers. It never touches a socket, so it never has to wait. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

/* The most plain text in one record, and what even the smallest device takes (RFC 6066). */
enum { TLS_RECORD_SIZE = 16384, TLS_SMALL_RECORD_SIZE = 512 };

/* The most that a datagram of a DTLS handshake holds. It fits any IPv6 path. */
enum { DTLS_HANDSHAKE_MTU = 1200 };

/* The records that pass in one call. */
struct tls_wire {
    const char *received; /* the session advances this past what it has taken */
    size_t received_size;
    void (*transmit)(void *context, const void *data, size_t size);
    void *context;
    /* The session sets these. */
    bool has_refused_renegotiation;
    bool has_run_dry; /* It wanted more than was received. */
};

enum tls_result {
    TLS_DONE,
    TLS_NEEDS_INPUT, /* all of `received` has been taken */
    TLS_CLOSED,      /* the peer sent close_notify */
    TLS_FAILED,      /* see tls_error_take; the session can only be freed */
};

/* Before the first session, on one thread at a time. False without memory. */
bool tls_sessions_prepare(void);

/* Has the context's sessions set `has_refused_renegotiation` in their wires. */
void tls_session_watch_renegotiation(SSL_CTX *);

SSL *tls_session_accept(SSL_CTX *);

/* As SSL_free, but the client can still resume, however the connection ended. */
void tls_session_free(SSL *);

/* The session reads and writes this wire until it is given another. The calls below do it too. */
void tls_session_attach(SSL *, struct tls_wire *);

/* Takes nothing beyond the handshake from the wire. */
enum tls_result tls_session_handshake(SSL *, struct tls_wire *);

/* Decrypts all that was received. `capacity` must exceed received_size + TLS_RECORD_SIZE, since
 * the session may hold the start of a record. Whatever the result, *size bytes are good.
 * *largest_record grows to the size of the largest record's payload. */
enum tls_result tls_session_read(SSL *, struct tls_wire *, char *payload, size_t capacity,
                                 size_t *size, size_t *largest_record);

/* No record gets more than `record_size` bytes of the payload. */
bool tls_session_write(SSL *, struct tls_wire *, const char *payload, size_t size,
                       size_t record_size);

/* Sends close_notify, once, if the session is in a state to. */
void tls_session_close(SSL *, struct tls_wire *);
