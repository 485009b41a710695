/* How an admin or a monitor reaches the running daemon: the commands of the control socket, and the
 * pages of the HTTP port. All of it runs on the main thread. */
#pragma once

#include "echod/admin/control.h"
#include "echod/client/server.h"
#include "lib/admin/http.h"

/* The owner sets the first three members, and zeroes the rest. */
struct admin {
    struct server *server;
    /* Answers later. With a path, it only tries the settings, if that is the daemon's file. */
    void (*reload)(void *context, struct caller *, const char *trial_path);
    void *context;

    struct control control;
    unsigned waiting_for_workers;
    struct http_server http;
    struct listener_set *http_set; /* the sockets of the HTTP port */
};

/* The HTTP port has no sockets yet. admin_close is needed either way. */
bool admin_open(struct admin *, struct event_base *, const struct settings *, struct error *);
void admin_close(struct admin *);

/* Takes this set, whose sockets are bound, in place of the one before. Open requests go on. */
void admin_serve_http_on(struct admin *, struct listener_set *);
