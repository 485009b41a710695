/* A context that is being built. Each step of the work gets this. */
#pragma once

#include "lib/base/error.h"
#include "lib/tls/options.h"

#include <openssl/types.h>

struct keyring;

/* The caller sets the members up to `error`, and zeroes the rest. */
struct tls_builder {
    const struct tls_options *options; /* They must outlive the context's sessions. */
    struct keyring *keyring;
    bool is_dtls;
    bool is_quiet; /* Another context has given the warnings about these files. */
    struct error *error;

    SSL_CTX *context;
    const char *culprit; /* the setting to blame if the current step fails */
};
