/* A listener's TLS settings, turned into an SSL_CTX. */
#pragma once

#include "base/error.h"
#include "proto/self_signed.h"

#include <openssl/types.h>

struct tls_options {
    const char *certificate; /* NULL: self-signed */
    const char *key;         /* NULL: in the certificate's file */
};

bool tls_options_equal(const struct tls_options *, const struct tls_options *);

/* On failure, *culprit names the setting to mend. Free the result with SSL_CTX_free. */
SSL_CTX *tls_context_new(const struct tls_options *, struct self_signed *, const char **culprit,
                         struct error *);
