/* The pages of the HTTP port: /metrics, /healthz and /readyz. */
#pragma once

#include "echod/admin/http_connection.h"

/* The `answer` of an http_server whose context is the daemon. */
struct http_answer routes_answer(void *daemon, const struct http_request *, struct evbuffer *body);

/* Its `trusts_proxy`: true for a peer in the proxy_trusted of any listener. */
bool routes_trust_proxy(void *daemon, const struct address *peer);
