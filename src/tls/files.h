/* Loads certificates, keys and authorities into a context that is being built. */
#pragma once

#include "tls/options.h"
#include "tls/self_signed.h"

struct tls_builder {
    SSL_CTX *context;
    const struct tls_options *options;
    const char *culprit; /* the key to blame if the current step fails */
    struct error *error;
};

/* The server's certificates and keys; and the authorities behind the clients' certificates. */
bool tls_use_identity(struct tls_builder *, struct self_signed *);
bool tls_use_client_ca(struct tls_builder *);
