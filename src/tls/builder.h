/* The steps that build a context. For the tls_ files of this folder only. */
#pragma once

#include "tls/context.h"

struct tls_builder {
    SSL_CTX *context;
    const struct tls_options *options;
    const char *culprit;
    struct error *error;
};

/* The server's certificates and keys; and the authorities behind the clients' certificates. */
bool tls_use_identity(struct tls_builder *, struct self_signed *);
bool tls_use_client_ca(struct tls_builder *);
