/* The client's side of TLS and DTLS, as the flags ask for it. */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/options.h"
#include "lib/base/address.h"
#include "lib/tls/files/psk_table.h"

#include <openssl/types.h>

/* Starts zeroed. */
struct client_tls {
    const struct probe_options *options;
    SSL_CTX *context; /* NULL: plain */
    struct psk_table *keys;
    const struct psk *psk;
};

/* client_tls_clear is needed either way. */
bool client_tls_open(struct client_tls *, const struct probe_options *, struct error *);
void client_tls_clear(struct client_tls *);

/* A session that will verify the right name, and has no BIO yet. NULL without memory. */
SSL *client_tls_new_session(const struct client_tls *);

/* Why the session's handshake failed, if OpenSSL has queued an error. It empties the queue. */
void client_tls_explain(const struct client_tls *, const SSL *, const char *server,
                        struct problem *);
