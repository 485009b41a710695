/* Whom a context trusts: the authorities of a bundle, less the certificates that its CRLs list. */
#pragma once

#include "lib/tls/files/bundle.h"

/* For a server or a client. Each certificate is trusted, also one that is not a root. False without
 * memory. */
bool trust_bundle(SSL_CTX *, const struct bundle *);
