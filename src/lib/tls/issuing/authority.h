/* The test authority, and its directory. echod.conf(5) describes the files. */
#pragma once

#include "lib/tls/issuing/identity.h"

/* A new authority in memory, with a name that no other has. NULL for `issuer` makes a root. */
bool authority_make(struct identity *, const char *role, enum key_kind,
                    const struct identity *issuer, struct error *);

/* Changes no file. If there is no authority yet, it succeeds and leaves the identity empty.
 * For both, the identity starts zeroed, and identity_clear is needed either way. */
bool authority_read(struct identity *, const char *directory, struct error *);
bool authority_read_or_create(struct identity *, const char *directory, enum key_kind,
                              struct error *);

/* Whether this process has the permission to make the directory, or to write in it. */
bool authority_could_create(const char *directory, struct error *);

/* Fails if the authority has another kind of key than ssl_authority_key asks for. */
bool authority_check_kind(const struct identity *, enum key_kind, const char *directory,
                          struct error *);

/* Waits until no other process works in the directory. Closing the result unlocks. Negative, with
 * errno. */
int authority_lock(const char *directory);

/* With that `fd`: makes or replaces a further file there, whole or not at all. False, with errno.
 */
bool authority_store(const char *directory, int fd, const char *name, const struct identity *,
                     enum identity_part);
