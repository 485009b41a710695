/* What a finished handshake settled, as text. */
#pragma once

#include <openssl/types.h>
#include <stddef.h>

enum { TLS_NAME_SIZE = 512 };

/* A distinguished name as RFC 2253 text, cut to fit. Returns its length. */
size_t tls_format_name(char *text, size_t size, const X509_NAME *);

/* The client chooses these. Each writes a string, and returns its length, which is 0 for none. */
size_t tls_client_subject(const SSL *, char text[static TLS_NAME_SIZE]);
size_t tls_alpn(const SSL *, char text[static TLS_NAME_SIZE]);
size_t tls_psk_identity(const SSL *, char text[static TLS_NAME_SIZE]);

/* NULL for none. */
const char *tls_sni(const SSL *);
const char *tls_group(SSL *);

/* As in "TLSv1.3". NULL for no session, and during a handshake. */
const char *tls_version_if_established(const SSL *);
