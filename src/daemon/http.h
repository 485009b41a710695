/* evhttp with the limits that it lacks: on connections, and on the time for a whole request. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

#include <event2/http.h>

enum http_refusal { HTTP_TOO_LARGE, HTTP_MALFORMED, HTTP_TOO_SLOW, HTTP_REFUSAL_COUNT };
extern const char *const http_refusal_names[HTTP_REFUSAL_COUNT];

struct http;

typedef void http_handler(struct evhttp_request *, void *context);

/* Listens on metrics_address and metrics_port. */
struct http *http_open(struct event_base *, const struct settings *, http_handler *, void *context,
                       struct error *);
void http_close(struct http *);

void http_log_addresses(const struct http *);
uint64_t http_refusals(const struct http *, enum http_refusal);
