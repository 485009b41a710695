/* TLS as a transform between buffers. It never touches a socket, so it never has to wait. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

/* The most plain text in one record. */
enum { TLS_RECORD_SIZE = 16384 };

/* The records that pass in one call. */
struct tls_wire {
    const char *received; /* the session advances this past what it has taken */
    size_t received_size;
    void (*transmit)(void *context, const void *data, size_t size);
    void *context;
};

enum tls_result {
    TLS_DONE,
    TLS_NEEDS_INPUT, /* all of `received` has been taken */
    TLS_CLOSED,      /* the peer sent close_notify */
    TLS_FAILED,      /* see tls_error_take; the session can only be freed */
};

/* Before the first session, on one thread at a time. False without memory. */
bool tls_sessions_prepare(void);

/* Free the result with SSL_free. */
SSL *tls_session_accept(SSL_CTX *);

/* Takes nothing beyond the handshake from the wire. */
enum tls_result tls_session_handshake(SSL *, struct tls_wire *);

/* Decrypts all that was received. `capacity` must exceed received_size + TLS_RECORD_SIZE, since
 * the session may hold the start of a record. Whatever the result, *size bytes are good. */
enum tls_result tls_session_read(SSL *, struct tls_wire *, char *payload, size_t capacity,
                                 size_t *size);

bool tls_session_write(SSL *, struct tls_wire *, const char *payload, size_t size);

/* Sends close_notify, once, if the session is in a state to. */
void tls_session_close(SSL *, struct tls_wire *);
