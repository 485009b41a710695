/* A listening socket. The main thread owns it, and closes it only after the loops have let go. */
#pragma once

#include "base/address.h"
#include "listener/rate_table.h"
#include "settings/settings.h"

struct listen_socket {
    int fd;
    enum protocol protocol;
    struct address address;
    struct rate_table *rates; /* for UDP, and only for the worker that has the socket */
    bool is_activated;        /* systemd holds it too, so it outlives this process */
    bool has_sized_buffers;   /* by socket_buffer, and not by the socket unit */
    unsigned references;
};

struct listen_options {
    enum protocol protocol;
    int backlog;
    long buffer_size; /* socket_buffer */
    bool shares_port; /* This needs listen_socket_share_port on the sockets that it overlaps. */
};

/* Binds and listens. NULL, with errno. */
struct listen_socket *listen_socket_open(const struct address *, const struct listen_options *);

/* Applies socket_buffer, which accepted sockets inherit. */
void listen_socket_size_buffers(struct listen_socket *, long size);

/* Takes a listening socket that was passed in, also when it fails. NULL, with errno. */
struct listen_socket *listen_socket_adopt(int fd);

/* While set, a socket whose address overlaps this one's can be bound beside it. */
void listen_socket_share_port(const struct listen_socket *, bool);

/* Also changes the backlog of a socket that listens already. False, with errno. */
bool listen_socket_listen(const struct listen_socket *, int backlog);

/* Any thread. A non-blocking descriptor, or -1 with errno. */
int listen_socket_accept(const struct listen_socket *, struct address *client);

/* No other listener set has claimed it, and releasing it would close the socket for good. */
bool listen_socket_is_unclaimed(const struct listen_socket *);

/* Frees the port while the listening socket is still referred to. */
void listen_socket_close(struct listen_socket *);

struct listen_socket *listen_socket_retain(struct listen_socket *);
void listen_socket_release(struct listen_socket *);
