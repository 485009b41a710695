/* A listener's TLS settings, turned into an SSL_CTX. */
#pragma once

#include "lib/tls/builder.h"

#include <time.h>

/* On failure, the builder's `culprit` names the setting to mend. Free the result with
 * SSL_CTX_free. */
SSL_CTX *tls_context_new(struct tls_builder *);

/* The earliest end of a certificate in the server's chain, in seconds since 1970. */
time_t tls_context_expiry(SSL_CTX *);

/* Any thread. Empties the cache of sessions, if there is a context. */
void tls_context_forget_sessions(SSL_CTX *);
