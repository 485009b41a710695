/* What a handshake showed of the client, so that one log line is enough to mend it. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

/* Starts zeroed. Lists are kept as they came, and cut where they are too long. */
struct tls_evidence {
    unsigned char versions[16];
    size_t versions_size;
    unsigned char ciphers[160];
    size_t ciphers_size;
    char sni[256];
    char alpn[128];
    char subject[256];
    char issuer[256];
    int verify_error;
    int alert;
    enum { ALERT_NONE, ALERT_SENT, ALERT_RECEIVED } alert_direction;
};

/* `takes_any` lets in a certificate that does not verify. */
void tls_evidence_install(SSL_CTX *, int verify_mode, bool takes_any);

/* The session fills it until this is called again, with NULL. */
void tls_evidence_attach(SSL *, struct tls_evidence *);

enum { TLS_EVIDENCE_TEXT_SIZE = 3072 };

/* As key=value pairs for the log, each after a space. */
const char *tls_evidence_format(char text[static TLS_EVIDENCE_TEXT_SIZE],
                                const struct tls_evidence *, SSL *);

/* A distinguished name as RFC 2253 text, cut to fit. Returns its length. */
size_t tls_format_name(char *text, size_t size, const X509_NAME *);
