#include "echod/listener/listen_socket.h"

#include "lib/base/log.h"
#include "lib/base/socket.h"
#include "lib/base/train.h"

#include <errno.h>
#include <event2/util.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* From Linux 5.14, and not yet in every libc's headers. */
#ifndef SO_BUF_LOCK
#define SO_BUF_LOCK 72
#endif

/* All clients of a UDP socket share its buffers, and a loss in them would be blamed on the network.
 * A reply stays in the send buffer while it waits for a slow link or for ARP, so that one must hold
 * more than a device's queue does. The sizes are limits, and take no memory until they are used. */
static const struct {
    int option;
    long udp_default;
    const char *sysctl;
    const char *remedy;
} buffers[] = {
    { SO_RCVBUF, 4L * MEBIBYTE, "net.core.rmem_max",
      "raise the sysctl net.core.rmem_max, and reload" },
    { SO_SNDBUF, 16L * MEBIBYTE, "net.core.wmem_max",
      "raise the sysctl net.core.wmem_max, and reload" },
};

/* The kernel doubles what it is given, for its bookkeeping, and reports the doubled size. */
static int granted_size(int fd, int option)
{
    return socket_get(fd, SOL_SOCKET, option) / 2;
}

/* A size that was set stops the kernel's tuning. A new socket shows the sizes to start from. */
static void restore_tuning(int fd)
{
    int fresh = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fresh >= 0) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option, granted_size(fresh, buffers[i].option));
        close(fresh);
    }
    socket_set(fd, SOL_SOCKET, SO_BUF_LOCK, 0);
}

/* A size of 0 gives the socket the default again, if it had another size. */
static void socket_buffer_set(int fd, enum protocol protocol, long size)
{
    if (size || protocol == PROTOCOL_UDP) {
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            socket_set(fd, SOL_SOCKET, buffers[i].option,
                       (int)(size ? size : buffers[i].udp_default));
        return;
    }
    if (socket_get(fd, SOL_SOCKET, SO_BUF_LOCK) > 0)
        restore_tuning(fd);
}

/* For an activated UDP socket: gives echod's default to each buffer that its unit has not sized. */
static void socket_buffer_set_unsized(int fd)
{
    int fresh = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fresh < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (granted_size(fd, buffers[i].option) == granted_size(fresh, buffers[i].option))
            socket_set(fd, SOL_SOCKET, buffers[i].option, (int)buffers[i].udp_default);
    close(fresh);
}

const char *socket_buffer_remedy(int fd, int option, long size)
{
    size_t i = option == SO_SNDBUF;
    return granted_size(fd, option) < (size ? size : buffers[i].udp_default)
               ? buffers[i].remedy
               : "raise socket_buffer";
}

void socket_buffer_check(int fd, long size, const char *listener_name)
{
    for (size_t i = 0; size && i < COUNT_OF(buffers); i++) {
        int granted = granted_size(fd, buffers[i].option);
        if (granted < size)
            log_warning("the kernel grants less than socket_buffer",
                        field_text("listener", listener_name), field_number("socket_buffer", size),
                        field_number("granted", granted), field_text("sysctl", buffers[i].sysctl));
    }
}

static struct listen_socket *give_up(int fd)
{
    socket_abandon(fd);
    return NULL;
}

/* Accepted sockets inherit TCP_NODELAY, which saves a call for each. A UDP socket has to learn
 * which address each datagram was sent to, so that the reply can leave from that one. */
static bool prepare(int fd, enum protocol protocol, const struct address *address)
{
    if (protocol == PROTOCOL_TCP)
        return socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Without it, IPv6 cannot send from an address that this machine has only by a local route. */
    if (address_is_wildcard(address) && !address_is_ipv4(address))
        socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1);
    return socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1) &&
           (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1));
}

/* `planned` is the address of a socket that is not bound yet, and otherwise NULL. */
static struct listen_socket *wrap(int fd, enum protocol protocol, const struct address *planned)
{
    struct address address;
    struct listen_socket *socket = address_of_socket(&address, fd) ? malloc(sizeof *socket) : NULL;
    if (!socket)
        return give_up(fd);
    *socket = (struct listen_socket){ .fd = fd,
                                      .protocol = protocol,
                                      .address = planned ? *planned : address,
                                      .awaits_bind = planned,
                                      .references = 1,
                                      .worker = -1 };
    return socket;
}

struct listen_socket *listen_socket_adopt(int fd)
{
    bool is_udp = socket_get(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
    bool is_listening = is_udp || socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1;
    errno = ENOTSOCK;
    struct listen_socket *socket =
        is_listening ? wrap(fd, is_udp ? PROTOCOL_UDP : PROTOCOL_TCP, NULL) : give_up(fd);
    if (!socket)
        return NULL;
    if (!prepare(fd, socket->protocol, &socket->address) ||
        evutil_make_socket_nonblocking(fd) < 0) {
        free(socket);
        return give_up(fd);
    }
    socket->is_grouped = is_udp && socket_get(fd, SOL_SOCKET, SO_REUSEPORT) == 1;
    socket->drops_counted = is_udp ? socket_receive_buffer(fd).drops : 0;
    return socket;
}

static bool bind_to(int fd, const struct address *address, bool freebind, bool *lacked_address)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    if (bind(fd, &native.any, size) == 0)
        return true;
    *lacked_address = freebind && errno == EADDRNOTAVAIL;
    return *lacked_address && socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1) &&
           bind(fd, &native.any, size) == 0;
}

/* Whether the machine has the address, which is all that a postponed bind can fail for. */
static bool try_address(int family, struct address address, bool freebind, bool *lacked_address)
{
    address.port = 0;
    int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool is_bound = bind_to(fd, &address, freebind, lacked_address);
    socket_abandon(fd);
    return is_bound;
}

/* A socket that shares its port would take clients from the other, so it listens only later. */
struct listen_socket *listen_socket_open(const struct address *address,
                                         const struct listen_options *options)
{
    bool is_tcp = options->protocol == PROTOCOL_TCP;
    bool is_ipv4 = address_is_ipv4(address);
    int family = is_ipv4 ? AF_INET : AF_INET6;
    int fd = socket(family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    socket_buffer_set(fd, options->protocol, options->buffer_size);
    bool lacked_address = false;
    /* On UDP, SO_REUSEADDR would let a second daemon take the port unnoticed. */
    bool is_open =
        (!is_tcp || socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1)) &&
        (!options->shares_port || socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1)) &&
        prepare(fd, options->protocol, address) &&
        (is_ipv4 || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        (options->replaces ? try_address(family, *address, options->freebind, &lacked_address)
                           : bind_to(fd, address, options->freebind, &lacked_address)) &&
        (options->shares_port ? socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 0)
                              : !is_tcp || listen(fd, options->backlog) == 0);
    struct listen_socket *socket =
        is_open ? wrap(fd, options->protocol, options->replaces ? address : NULL) : give_up(fd);
    if (socket)
        socket->lacked_address = lacked_address;
    return socket;
}

void listen_socket_warn_of_address(struct listen_socket *socket)
{
    if (socket->lacked_address)
        log_warning("listening on an address that this machine does not have yet",
                    field_address("address", &socket->address));
    socket->lacked_address = false;
}

void listen_socket_size_buffers(struct listen_socket *socket, long size)
{
    if (size || socket->has_sized_buffers || !socket->is_activated)
        socket_buffer_set(socket->fd, socket->protocol, size);
    else if (socket->protocol == PROTOCOL_UDP)
        socket_buffer_set_unsized(socket->fd);
    socket->has_sized_buffers = size;
}

void listen_socket_take_trains(const struct listen_socket *socket)
{
    /* The option would stay on systemd's socket, where the next program may not expect trains. */
    if (!socket->is_activated)
        train_receive_whole(socket->fd);
}

void listen_socket_narrow(struct listen_socket *socket)
{
    enum { NARROW_BUFFER_SIZE = 16 * 1024 };
    socket_set(socket->fd, SOL_SOCKET, SO_RCVBUF, NARROW_BUFFER_SIZE);
    socket->has_sized_buffers = true;
}

void listen_socket_share_port(const struct listen_socket *socket, bool shares)
{
    /* On an activated socket, the option belongs to ReusePort= in the socket unit. */
    if (socket->is_activated)
        return;
    int cause = errno;
    socket_set(socket->fd, SOL_SOCKET, SO_REUSEPORT, shares || socket->is_grouped);
    errno = cause;
}

bool listen_socket_listen(struct listen_socket *socket, int backlog)
{
    if (socket->protocol == PROTOCOL_TCP)
        return listen(socket->fd, backlog) == 0;
    socket->awaits_bind =
        socket->awaits_bind && !bind_to(socket->fd, &socket->address, true, &(bool){ false });
    return !socket->awaits_bind;
}

int listen_socket_accept(const struct listen_socket *socket, struct address *client)
{
    union socket_address peer = { .ipv6 = { 0 } };
    socklen_t size = sizeof peer;
    int fd = accept4(socket->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    *client = address_from_socket(&peer);
    /* With socket activation, the first client connected before the listening socket had it. */
    if (fd >= 0 && socket->is_activated)
        socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

bool listen_socket_has_client(const struct listen_socket *socket)
{
    return poll(&(struct pollfd){ .fd = socket->fd, .events = POLLIN }, 1, 0) != 0;
}

void listen_socket_close(struct listen_socket *socket)
{
    int fd = atomic_exchange(&socket->fd, -1);
    if (fd >= 0)
        close(fd);
}

struct listen_socket *listen_socket_retain(struct listen_socket *socket)
{
    socket->references++;
    return socket;
}

void listen_socket_release(struct listen_socket *socket)
{
    if (--socket->references > 0)
        return;
    listen_socket_close(socket);
    free(socket);
}
