/* A key with its certificate: making one, and writing it to files. */
#pragma once

#include "lib/base/error.h"
#include "lib/tls/options.h"

#include <openssl/x509v3.h>

/* Indexed by enum key_kind, and ended by NULL. */
extern const char *const key_kind_names[];

/* P-256, or RSA with 2048 bits. NULL if it fails. */
EVP_PKEY *key_generate(enum key_kind);
enum key_kind key_kind_of(const EVP_PKEY *);

struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

/* The times are as in "20491231235959Z". NULL: from two days ago, for 822 days. */
struct validity {
    const char *from;
    const char *until;
};

#define EPOCH "19700101000000Z"

/* It suits a device whose clock starts in 1970, and a parser that knows only UTCTime. */
#define LONG_VALIDITY ((struct validity){ EPOCH, "20491231235959Z" })

/* The most that X.509 allows. */
enum { COMMON_NAME_MAX = 64 };

struct certificate_plan {
    EVP_PKEY *key; /* NULL: a new one of this kind */
    enum key_kind key_kind;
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

enum identity_part { PART_KEY, PART_KEY_DER, PART_PEM, PART_DER };

static inline bool identity_part_is_key(enum identity_part part)
{
    return part == PART_KEY || part == PART_KEY_DER;
}

/* Makes a file that must not exist, whole or not at all. A key is for its owner alone.
 * False, with errno. */
bool identity_write(const struct identity *, enum identity_part, const char *path);
