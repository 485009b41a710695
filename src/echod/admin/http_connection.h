/* One connection to the HTTP port, which carries one request and its answer. */
#pragma once

#include "lib/base/address.h"
#include "lib/proto/http_request.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdint.h>

enum http_refusal {
    REFUSED_HTTP_TOO_LARGE,
    REFUSED_HTTP_MALFORMED,
    REFUSED_HTTP_TIMEOUT,
    HTTP_REFUSAL_COUNT
};
extern const char *const http_refusal_names[HTTP_REFUSAL_COUNT];

struct http_answer {
    const char *status; /* as in "200 OK" */
    const char *type;   /* of the body; NULL: plain text */
    const char *header; /* one more line with its CRLF, or NULL */
};

/* What all connections of the port share. */
struct http_server {
    struct event_base *base;
    /* Writes the body. */
    struct http_answer (*answer)(void *context, const struct http_request *, struct evbuffer *body);
    /* Whether this peer may put a PROXY header before its request. */
    bool (*trusts_proxy)(void *context, const struct address *peer);
    void *context;
    void (*on_close)(struct http_server *);
    uint64_t refusals[HTTP_REFUSAL_COUNT];
};

struct http_connection;

/* Takes the descriptor, also when it fails. *place holds the connection for as long as it lives. */
void http_connection_open(struct http_connection **place, struct http_server *, int fd);

/* Closes it if the client has been too slow. While others wait for a place, less time is given. */
void http_connection_check_time(struct http_connection *, bool is_crowded);

void http_connection_close(struct http_connection *);
