/* What a listener asks of TLS. */
#pragma once

#include "lib/base/text.h"

enum tls_version { TLS_1_0, TLS_1_1, TLS_1_2, TLS_1_3 };
enum client_auth { CLIENT_AUTH_NONE, CLIENT_AUTH_OPTIONAL, CLIENT_AUTH_REQUIRE, CLIENT_AUTH_ANY };
enum key_kind { KEY_EC, KEY_RSA, KEY_KINDS };

enum certificate_fault {
    CERTIFICATE_GOOD,
    CERTIFICATE_EXPIRED,
    CERTIFICATE_NOT_YET_VALID,
    CERTIFICATE_WRONG_NAME,
    CERTIFICATE_UNKNOWN_AUTHORITY,
    CERTIFICATE_SELF_SIGNED,
    CERTIFICATE_MISSING_INTERMEDIATE,
    CERTIFICATE_BAD_SIGNATURE,
    CERTIFICATE_WRONG_PURPOSE,
};

/* The settings that shape a context, each named after its key. NULL leaves a text to its default.
 */
struct tls_options {
    const char *ssl_certificate; /* NULL: generated */
    const char *ssl_key;         /* NULL: in the certificate's file */
    const char *ssl_client_ca;
    int ssl_client_auth; /* enum client_auth */
    int ssl_min_version; /* enum tls_version */
    int ssl_max_version;
    const char *ssl_ciphers;
    const char *ssl_ciphersuites;
    struct text_list ssl_alpn;
    const char *ssl_groups;
    const char *ssl_signature_algorithms;
    const char *ssl_psk_file;
    const char *ssl_authority;
    int ssl_authority_key; /* enum key_kind */
    bool is_authority_key_set;
    struct text_list ssl_names;
    int ssl_fault; /* enum certificate_fault */
    const char *ssl_key_log;
};
