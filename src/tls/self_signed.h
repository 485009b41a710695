/* Certificates made in memory, for listeners that were given none. */
#pragma once

#include "base/error.h"

#include <openssl/types.h>

/* Starts zeroed. ECDSA, and RSA for old devices. */
struct self_signed {
    struct identity {
        EVP_PKEY *key;
        X509 *certificate;
    } identities[2];
};

/* Makes the certificates unless they exist, and logs their fingerprints. */
bool self_signed_make(struct self_signed *, struct error *);
void self_signed_clear(struct self_signed *);
