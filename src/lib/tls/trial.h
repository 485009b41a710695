/* Handshakes in memory with a new context. Only OpenSSL knows which of its versions, ciphers, keys
 * and security levels go together. */
#pragma once

#include "lib/tls/builder.h"

/* Fails if no client could connect, and warns if only an unusual one could. */
bool trial_run(struct tls_builder *);
