/* The HTTP port: accepts a bounded number of connections, and times the slow ones out.
 * It does without evhttp, which has neither bound and drops its answer at a half-close. */
#pragma once

#include "echod/admin/http_connection.h"
#include "echod/admin/http_sockets.h"

#include <event2/event_struct.h>

enum { HTTP_CONNECTIONS_MAX = 32 };

/* Starts zeroed. */
struct http {
    struct http_server server;
    struct http_sockets sockets;
    struct event accept_events[HOSTS_MAX];
    struct event tick;
    struct http_connection *connections[HTTP_CONNECTIONS_MAX];
};

/* The caller has set the base, the answer and its context in `server`. Nothing listens yet. */
void http_open(struct http *);
void http_close(struct http *);

/* Takes these sockets, which may be none, in place of the ones before. Open connections go on. */
void http_listen_on(struct http *, struct http_sockets *);
