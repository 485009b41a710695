/* What a listener asks of TLS. */
#pragma once

#include "base/text.h"

enum tls_version { TLS_1_0, TLS_1_1, TLS_1_2, TLS_1_3 };
enum client_auth { CLIENT_AUTH_NONE, CLIENT_AUTH_OPTIONAL, CLIENT_AUTH_REQUIRE, CLIENT_AUTH_ANY };

/* The settings that shape a context, each named after its key. NULL leaves a text to its default.
 */
struct tls_options {
    const char *ssl_certificate; /* NULL: self-signed */
    const char *ssl_key;         /* NULL: in the certificate's file */
    const char *ssl_client_ca;
    int ssl_client_auth; /* enum client_auth */
    int ssl_min_version; /* enum tls_version */
    int ssl_max_version;
    const char *ssl_ciphers;
    const char *ssl_ciphersuites;
    struct text_list ssl_alpn;
};
