/* A listening socket. The main thread owns it, and closes it only after the loops have let go. */
#pragma once

#include "base/address.h"
#include "service/rate_table.h"
#include "settings/settings.h"

struct endpoint {
    int fd;
    enum protocol protocol;
    struct address address;
    struct rate_table *rates; /* for UDP, and only for the worker that has the socket */
    bool is_activated;        /* systemd holds it too, so it outlives this process */
    unsigned references;
};

/* Binds and listens. NULL, with errno. `shares_port` needs endpoint_share_port on the others. */
struct endpoint *endpoint_open(const struct address *, enum protocol, int backlog,
                               bool shares_port);

/* Takes a listening socket that was passed in, also when it fails. NULL, with errno. */
struct endpoint *endpoint_adopt(int fd);

/* While set, a socket whose address overlaps this one's can be bound beside it. */
void endpoint_share_port(const struct endpoint *, bool);

/* Also changes the backlog of a socket that listens already. False, with errno. */
bool endpoint_listen(const struct endpoint *, int backlog);

/* Any thread. A non-blocking descriptor, or -1 with errno. */
int endpoint_accept(const struct endpoint *, struct address *client);

/* No other roster has claimed it, and releasing it would close the socket for good. */
bool endpoint_is_spare(const struct endpoint *);

/* Frees the port while the endpoint is still referred to. */
void endpoint_close(struct endpoint *);

struct endpoint *endpoint_retain(struct endpoint *);
void endpoint_release(struct endpoint *);
