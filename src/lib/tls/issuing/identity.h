/* A key with its certificate: making one, and writing it to files. */
#pragma once

#include "lib/base/error.h"

#include <openssl/x509v3.h>

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

/* The times are as in "20491231235959Z". NULL: from two days ago, for 822 days. */
struct validity {
    const char *from;
    const char *until;
};

/* It suits a device whose clock starts in 2000, and a parser that knows only UTCTime. */
#define LONG_VALIDITY ((struct validity){ "20000101000000Z", "20491231235959Z" })

/* The most that X.509 allows. */
enum { COMMON_NAME_MAX = 64 };

struct certificate_plan {
    EVP_PKEY *key; /* NULL: a new one, on P-256 */
    const char *common_name;
    const char *purpose; /* "serverAuth" or "clientAuth". NULL: it is an authority. */
    GENERAL_NAMES *names;
    struct validity validity;
    const struct identity *issuer; /* NULL: it signs itself */
    EVP_PKEY *forger;              /* NULL, or a key that signs in the issuer's place */
};

/* identity_clear is needed either way. */
bool identity_make(struct identity *, const struct certificate_plan *, struct error *);
void identity_clear(struct identity *);

enum identity_part { PART_KEY, PART_PEM, PART_DER };

/* Makes a file that must not exist, whole or not at all. A key is for its owner alone.
 * False, with errno. */
bool identity_write(const struct identity *, enum identity_part, const char *path);
