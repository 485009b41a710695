/* HTTP for the small server: a table of pages, for GET, HEAD and OPTIONS. */
#pragma once

#include "lib/admin/admin_server.h"
#include "lib/base/address.h"

#define HTTP_PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum { HTTP_CALLERS_MAX = 32 };

struct http_page {
    const char *path; /* NULL ends the table */
    const char *type; /* NULL: plain text */
    /* Writes the body. Returns NULL, or else why the status is 503. */
    const char *(*write)(void *context, struct evbuffer *body);
};

/* The owner sets the members from `pages` to `context`, and zeroes the rest. */
struct http_server {
    struct admin_server server;
    const struct http_page *pages;
    const char *not_found; /* the body of a 404 */
    /* Optional. Whether this peer may put a PROXY header before its request. */
    bool (*trusts_proxy)(void *context, const struct address *peer);
    void *context;

    uint64_t too_large;
    uint64_t malformed;
};

extern const struct admin_protocol http_protocol;
