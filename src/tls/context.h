/* A listener's TLS settings, turned into an SSL_CTX. */
#pragma once

#include "base/error.h"
#include "tls/options.h"
#include "tls/self_signed.h"

#include <openssl/types.h>
#include <time.h>

/* The options must outlive the context's sessions. On failure, *culprit names the setting to mend.
 * Free the result with SSL_CTX_free. */
SSL_CTX *tls_context_new(const struct tls_options *, struct self_signed *, const char **culprit,
                         struct error *);

/* When the server's certificate ends, in seconds since 1970. */
time_t tls_context_expiry(const SSL_CTX *);
