/* Explains first bytes that are no echo. It shows what came, and gives advice only where those
 * bytes point to it. */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/options.h"

enum { SURPRISE_QUOTED_MAX = 48 };

/* For a connection that ended before any byte came. */
#define SURPRISE_NOTHING                                                                           \
    "nothing came before that, as when a proxy's backend is down or the server refuses this "      \
    "client"

#define SURPRISE_TLS "the server speaks TLS, so add --tls"
#define SURPRISE_DTLS "the server speaks DTLS, so add --dtls"

/* Adds to the problem. Returns false. */
bool surprise_explain(struct problem *, const struct probe_options *, const char *bytes,
                      size_t size);

/* Whether the bytes start as any protocol in the table does. */
bool surprise_is_known(const char *bytes, size_t size);

/* Whether the bytes start as a handshake message or an alert does. */
bool surprise_is_tls(const char *bytes, size_t size);
