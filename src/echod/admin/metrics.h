/* The page of Prometheus metrics. */
#pragma once

#include "echod/client/server.h"
#include "lib/admin/http.h"

/* False without memory. */
bool metrics_write(struct server *, const struct http_server *, struct evbuffer *text);
