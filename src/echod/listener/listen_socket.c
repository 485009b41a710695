#include "echod/listener/listen_socket.h"

#include "echod/listener/socket_buffer.h"
#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <event2/util.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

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

static struct listen_socket *wrap(int fd, enum protocol protocol)
{
    struct address address;
    struct listen_socket *socket = address_of_socket(&address, fd) ? malloc(sizeof *socket) : NULL;
    if (!socket)
        return give_up(fd);
    *socket = (struct listen_socket){
        .fd = fd, .protocol = protocol, .address = address, .references = 1, .worker = -1
    };
    return socket;
}

struct listen_socket *listen_socket_adopt(int fd)
{
    bool is_udp = socket_get(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
    bool is_listening = is_udp || socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1;
    errno = ENOTSOCK;
    struct listen_socket *socket =
        is_listening ? wrap(fd, is_udp ? PROTOCOL_UDP : PROTOCOL_TCP) : give_up(fd);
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

/* A socket that shares its port would take clients from the other, so it listens only later. */
struct listen_socket *listen_socket_open(const struct address *address,
                                         const struct listen_options *options)
{
    bool is_tcp = options->protocol == PROTOCOL_TCP;
    bool is_ipv4 = address_is_ipv4(address);
    int fd = socket(is_ipv4 ? AF_INET : AF_INET6,
                    (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    socket_buffer_set(fd, options->protocol, options->buffer_size);
    bool lacked_address = false;
    /* On UDP, SO_REUSEADDR would let a second daemon take the port unnoticed. */
    bool is_open = (!is_tcp || socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1)) &&
                   (!options->shares_port || socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1)) &&
                   prepare(fd, options->protocol, address) &&
                   (is_ipv4 || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
                   bind_to(fd, address, options->freebind, &lacked_address) &&
                   (options->shares_port ? socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 0)
                                         : !is_tcp || listen(fd, options->backlog) == 0);
    struct listen_socket *socket = is_open ? wrap(fd, options->protocol) : give_up(fd);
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

void listen_socket_share_port(const struct listen_socket *socket, bool shares)
{
    /* On an activated socket, the option belongs to ReusePort= in the socket unit. */
    if (socket->is_activated)
        return;
    int cause = errno;
    socket_set(socket->fd, SOL_SOCKET, SO_REUSEPORT, shares || socket->is_grouped);
    errno = cause;
}

bool listen_socket_listen(const struct listen_socket *socket, int backlog)
{
    return socket->protocol != PROTOCOL_TCP || listen(socket->fd, backlog) == 0;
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

bool listen_socket_is_unclaimed(const struct listen_socket *socket)
{
    return socket->references == 1 && !socket->is_activated;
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
