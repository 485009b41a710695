/* The versions, ciphers, groups and signature algorithms that a context offers. */
#pragma once

#include "lib/base/fields.h"
#include "lib/tls/builder.h"

/* Every suite of TLS 1.3. SHA-256 comes first, since a pre-shared key is tied to that hash unless
 * it says otherwise. */
#define TLS_ALL_SUITES                                                                             \
    "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_CCM_SHA256:"                  \
    "TLS_AES_128_CCM_8_SHA256:TLS_AES_256_GCM_SHA384"

/* Lets the context use a CCM8 cipher that its list names, at any security level. */
void algorithms_allow_ccm8(SSL_CTX *);

/* Copies a list of names into an empty line, with the colons that OpenSSL wants between them. A
 * setting may have commas instead, since the log lists a client's names with commas. */
void algorithms_format_list(struct line *, const char *names);

/* Before the certificates, since @SECLEVEL decides which keys may load. */
bool algorithms_use(struct tls_builder *);
