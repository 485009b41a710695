/* /metrics, /healthz and /readyz. */
#pragma once

#include <event2/http.h>

/* An http_handler whose context is the daemon. */
void routes_answer(struct evhttp_request *, void *daemon);
