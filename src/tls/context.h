/* A listener's TLS settings, turned into an SSL_CTX. */
#pragma once

#include "tls/builder.h"

#include <time.h>

/* On failure, the builder's `culprit` names the setting to mend. Free the result with
 * SSL_CTX_free. */
SSL_CTX *tls_context_new(struct tls_builder *);

/* When the server's certificate ends, in seconds since 1970. */
time_t tls_context_expiry(const SSL_CTX *);
