/* The certificates, revocation lists and key in files of PEM, DER or PKCS#12. */
#pragma once

#include "lib/base/error.h"

#include <openssl/x509.h>

enum bundle_item { ITEM_CERTIFICATE = 1, ITEM_KEY = 2, ITEM_CRL = 4 };

/* Starts zeroed. The stacks are NULL while they are empty. */
struct bundle {
    STACK_OF(X509) * certificates; /* in the order of the files */
    STACK_OF(X509_CRL) * crls;
    EVP_PKEY *key;        /* the first */
    char passed_over[32]; /* the label of a PEM block that was not wanted, for a message */
};

/* Adds the items that `wanted`, a sum of bundle_item, names. One of those that cannot be read is
 * an error. A file without any is not. bundle_clear is needed either way. */
bool bundle_read(struct bundle *, const char *setting, const char *path, unsigned wanted,
                 struct error *);
void bundle_clear(struct bundle *);

/* Both fail with advice unless the bundle has such an item. */
bool bundle_has_certificate(const struct bundle *, const char *setting, const char *path,
                            struct error *);
bool bundle_has_key(const struct bundle *, const char *setting, const char *path, struct error *);

/* Removes the key's certificate, wherever it stands, and gives it to the caller. NULL: it has none.
 */
X509 *bundle_take_leaf(struct bundle *);
