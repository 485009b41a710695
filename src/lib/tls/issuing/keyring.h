/* The keys and certificates that echod makes for listeners that were given none. The keyring lasts
 * as long as the process, so a reload changes no key and no self-signed certificate. */
#pragma once

#include "lib/base/list.h"
#include "lib/tls/builder.h"
#include "lib/tls/issuing/identity.h"

/* Starts zeroed, but for `may_write_files`. For one thread at a time. */
struct keyring {
    bool may_write_files;  /* False for --check, whose files, made as root, would lock echod out. */
    bool is_daemons_trial; /* It writes none, but fails where it could not. */
    EVP_PKEY *keys[KEY_KINDS];
    struct list self_signed; /* one for each value of ssl_names */
};

void keyring_clear(struct keyring *);

/* Gives the context an ECDSA certificate, and an RSA one for old devices: from ssl_authority, or
 * else self-signed. An authority with an RSA key issues only the second. */
bool keyring_use(struct tls_builder *);

/* The authority of ssl_authority, or a stand-in where it may not be created. The identity starts
 * zeroed, and identity_clear is needed either way. */
bool keyring_open_authority(struct tls_builder *, struct identity *);
