/* A listener's TLS settings, turned into an SSL_CTX. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "tls/self_signed.h"

#include <openssl/types.h>
#include <time.h>

enum tls_version { TLS_1_0, TLS_1_1, TLS_1_2, TLS_1_3 };
enum client_auth { CLIENT_AUTH_NONE, CLIENT_AUTH_OPTIONAL, CLIENT_AUTH_REQUIRE, CLIENT_AUTH_ANY };

/* NULL leaves a text to its default. */
struct tls_options {
    const char *certificate; /* NULL: self-signed */
    const char *key;         /* NULL: in the certificate's file */
    const char *client_ca;
    enum client_auth client_auth;
    enum tls_version min_version;
    enum tls_version max_version;
    const char *ciphers;
    const char *ciphersuites;
    const struct text_list *alpn; /* must outlive the context's sessions */
};

bool tls_options_equal(const struct tls_options *, const struct tls_options *);

/* On failure, *culprit names the setting to mend. Free the result with SSL_CTX_free. */
SSL_CTX *tls_context_new(const struct tls_options *, struct self_signed *, const char **culprit,
                         struct error *);

/* When the server's certificate ends, in seconds since 1970. */
time_t tls_context_expiry(const SSL_CTX *);
