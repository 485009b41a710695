/* Pre-shared keys in a handshake. */
#pragma once

#include "lib/tls/builder.h"
#include "lib/tls/files/psk_table.h"

/* Loads ssl_psk_file, if it is set. The context then owns the table. */
bool psk_use(struct tls_builder *);

/* NULL for a context without keys. */
const struct psk_table *psk_table_of(const SSL_CTX *);

/* During the ClientHello callback. False: the client names only keys that the table lacks. */
bool psk_check_hello(SSL *);

/* For a client's session, which must not outlive the key. It takes the session's app data. */
bool psk_offer(SSL *, const struct psk *);
