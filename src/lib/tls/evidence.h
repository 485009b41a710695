/* What a handshake showed of the client, so that one log line can explain a failure. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

/* Codes of two bytes each, as they came, and cut where they are too many. */
struct code_list {
    unsigned char bytes[160];
    size_t size;
};

/* Starts zeroed. */
struct tls_evidence {
    char first_bytes[5]; /* of a stream, where a record's header should be */
    size_t first_size;
    struct code_list versions;
    struct code_list ciphers;
    struct code_list groups;
    struct code_list signature_algorithms;
    char sni[256];
    char alpn[128];
    char subject[256];
    char issuer[256];
    char psk_identity[257];
    enum { PSK_NOT_NAMED, PSK_KNOWN, PSK_UNKNOWN } psk;
    bool needs_raw_public_key;
    int verify_error;
    int alert;
    enum { ALERT_NONE, ALERT_SENT, ALERT_RECEIVED } alert_direction;
};

/* Before the context's first session. */
void tls_evidence_prepare(SSL_CTX *);

/* For each piece of a stream, before the session gets it. */
void tls_evidence_note_input(struct tls_evidence *, const char *bytes, size_t size);

/* The session fills it until this is called again, with NULL. */
void tls_evidence_attach(SSL *, struct tls_evidence *);

/* For OpenSSL's callbacks. They do nothing for a session without evidence. */
void tls_evidence_note_hello(SSL *);
void tls_evidence_note_refusal(X509_STORE_CTX *);
void tls_evidence_note_psk(SSL *, const void *identity, size_t size, bool is_known);
