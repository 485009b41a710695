/* What a handshake showed of the client, so that one log line is enough to mend it. */
#pragma once

#include "base/fields.h"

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

/* The evidence as fields for the log, and the text that they point at. */
struct tls_evidence_report {
    struct field fields[9];
    char versions[128];
    char ciphers[FIELD_LONG_TEXT_MAX];
};

/* The first field is `reason`. The result lasts as long as the report and the evidence. */
struct fields tls_evidence_describe(struct tls_evidence_report *, const char *reason,
                                    const struct tls_evidence *, SSL *);

/* A distinguished name as RFC 2253 text, cut to fit. Returns its length. */
size_t tls_format_name(char *text, size_t size, const X509_NAME *);
