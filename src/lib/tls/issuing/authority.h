/* The test authority, and its directory. echod.conf(5) describes the files. */
#pragma once

#include "lib/tls/issuing/identity.h"

/* A new authority in memory, with a name that no other has. NULL for `issuer` makes a root. */
bool authority_make(struct identity *, const char *role, const struct identity *issuer,
                    struct error *);

/* Changes no file. If there is no authority yet, it succeeds and leaves the identity empty.
 * For both, the identity starts zeroed, and identity_clear is needed either way. */
bool authority_read(struct identity *, const char *directory, struct error *);
bool authority_read_or_create(struct identity *, const char *directory, struct error *);

/* Whether this process has the permission to make the directory, or to write in it. */
bool authority_could_create(const char *directory, struct error *);
