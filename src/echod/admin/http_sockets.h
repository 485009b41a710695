/* The listening sockets of the HTTP port. As with the listeners, a reload first binds what it
 * needs, and changes nothing until all else has succeeded. */
#pragma once

#include "echod/listener/listen_socket.h"

/* Starts zeroed. */
struct http_sockets {
    struct listen_socket *all[HOSTS_MAX];
    size_t count;
    bool has_any_port; /* metrics_port is 0, so a reload keeps the port that the kernel chose. */
};

/* Shares the held sockets that still fit, and opens the others. Clear the result either way. */
bool http_sockets_bind(struct http_sockets *, const struct http_sockets *held,
                       const struct settings *, struct error *);

/* Once the new sockets are certain to be used. */
void http_sockets_commit(const struct http_sockets *, const struct http_sockets *held);

void http_sockets_clear(struct http_sockets *);
