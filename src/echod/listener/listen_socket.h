/* A listening TCP socket, or a UDP socket. The main thread owns it, and frees it only after the
 * loops have stopped using it. */
#pragma once

#include "echod/settings/settings.h"
#include "lib/base/address.h"

/* How to enlarge SO_RCVBUF or SO_SNDBUF of a UDP socket whose socket_buffer is `size`. */
const char *socket_buffer_remedy(int fd, int option, long size);

/* Warns if the kernel has granted less than `size`, and names the sysctl that caps it. */
void socket_buffer_check(int fd, long size, const char *listener_name);

struct listen_socket {
    atomic_int fd; /* -1 once it is closed */
    enum protocol protocol;
    struct address address;
    bool is_activated;      /* systemd holds it too, so it outlives this process. */
    bool has_sized_buffers; /* by socket_buffer, and not by the socket unit */
    bool is_grouped;        /* It shares its port for good, with the others of udp_sockets. */
    bool lacked_address;    /* It was bound through freebind, and no warning has said so yet. */
    bool awaits_bind;       /* see `replaces` */
    unsigned references;
    const struct listener_set *claimed_by; /* the newest set that has it */

    /* For UDP. Only that worker touches the members after this one. */
    int worker; /* negative until it is placed */
    uint32_t drops_counted;
    bool had_long_train; /* in the last batch that was read */
    nanos emptied_at;    /* All that arrived before this has been read. */
    nanos overflowed_at; /* when echod last found that it had been too slow to read */
};

struct listen_options {
    enum protocol protocol;
    int backlog;
    long buffer_size; /* socket_buffer */
    bool freebind;
    bool shares_port; /* This needs listen_socket_share_port on the sockets that it overlaps. */
    /* An open UDP socket has this port and covers this address. A bind would take some of its
     * datagrams at once, so only listen_socket_listen makes it. */
    bool replaces;
};

/* Binds and listens. NULL, with errno. */
struct listen_socket *listen_socket_open(const struct address *, const struct listen_options *);

/* Takes a listening socket that was passed in, also when it fails. NULL, with errno. */
struct listen_socket *listen_socket_adopt(int fd);

/* Applies socket_buffer, which accepted sockets inherit. */
void listen_socket_size_buffers(struct listen_socket *, long size);

/* Gives new connections a small receive buffer, until the buffers are sized again. It cannot wait
 * for accept, since the kernel has offered the client a window by then. */
void listen_socket_narrow(struct listen_socket *);

/* Warns, the first time, if the socket waits for an address that the machine does not have. */
void listen_socket_warn_of_address(struct listen_socket *);

/* While set, a socket whose address overlaps this one's can be bound beside it. Keeps errno. */
void listen_socket_share_port(const struct listen_socket *, bool);

/* Lets clients in. It also changes the backlog of a socket that listens already. False, with errno.
 */
bool listen_socket_listen(struct listen_socket *, int backlog);

/* Any thread. A non-blocking descriptor, or -1 with errno. */
int listen_socket_accept(const struct listen_socket *, struct address *client);

/* Cheaper than an accept that finds nobody, for which the kernel makes a socket and frees it. */
bool listen_socket_has_client(const struct listen_socket *);

/* Frees the port. It is for whichever thread is the last to use the socket. */
void listen_socket_close(struct listen_socket *);

struct listen_socket *listen_socket_retain(struct listen_socket *);
void listen_socket_release(struct listen_socket *);

/* Has the kernel leave a UDP socket's trains whole, for good, unless the socket is activated. */
void listen_socket_take_trains(const struct listen_socket *);
