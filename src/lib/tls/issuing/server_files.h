/* The server's keys and certificates in the authority's directory, which a device may have pinned.
 * echod.conf(5) describes the files. */
#pragma once

#include "lib/base/text.h"
#include "lib/tls/issuing/identity.h"

/* Starts zeroed but for the first two members. server_files_close is needed either way. */
struct server_files {
    const char *directory;
    bool may_write;
    int lock;
    int write_failure; /* the errno of the last one, or 0 */
};

/* No other daemon works in the directory until the close, so both end up with the same files. */
void server_files_open(struct server_files *);
void server_files_close(struct server_files *);

/* *key stays NULL if none is kept. A damaged one is an error, since to replace it would lock out
 * the devices that pinned it. */
bool server_files_read_key(const struct server_files *, enum key_kind, EVP_PKEY **key,
                           struct error *);
void server_files_keep_key(struct server_files *, EVP_PKEY *);

/* The certificate for this value of ssl_names. NULL unless it has the plan's key, names and issuer.
 */
X509 *server_files_read_certificate(const struct server_files *, const struct text_list *names,
                                    const struct certificate_plan *);
void server_files_keep_certificate(struct server_files *, const struct text_list *names,
                                   const struct identity *);
