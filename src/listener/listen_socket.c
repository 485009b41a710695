#include "listener/listen_socket.h"

#include "base/datagram.h"
#include "base/socket.h"
#include "listener/socket_buffer.h"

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

/* Accepted sockets inherit TCP_NODELAY, which saves a call for each. */
static bool prepare(int fd, enum protocol protocol, const struct address *address)
{
    return protocol == PROTOCOL_TCP ? socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1)
                                    : datagram_prepare_socket(fd, address_is_ipv4(address));
}

static struct listen_socket *wrap(int fd, enum protocol protocol)
{
    struct listen_socket found = { .fd = fd, .protocol = protocol, .references = 1 };
    bool is_udp = protocol == PROTOCOL_UDP;
    if (!address_of_socket(&found.address, fd) || !prepare(fd, protocol, &found.address) ||
        evutil_make_socket_nonblocking(fd) < 0)
        return give_up(fd);

    found.rates = is_udp ? rate_table_new() : NULL;
    struct listen_socket *socket = found.rates || !is_udp ? malloc(sizeof *socket) : NULL;
    if (!socket) {
        free(found.rates);
        return give_up(fd);
    }
    *socket = found;
    return socket;
}

struct listen_socket *listen_socket_adopt(int fd)
{
    bool is_udp = socket_get(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
    bool is_listening = socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1;
    errno = ENOTSOCK;
    return is_udp || is_listening ? wrap(fd, is_udp ? PROTOCOL_UDP : PROTOCOL_TCP) : give_up(fd);
}

/* A socket that shares its port would take clients from the other, so it listens only later. */
struct listen_socket *listen_socket_open(const struct address *address,
                                         const struct listen_options *options)
{
    bool is_tcp = options->protocol == PROTOCOL_TCP;
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    socket_buffer_set(fd, options->protocol, options->buffer_size);
    /* On UDP, SO_REUSEADDR would let a second daemon take the port unnoticed. */
    bool is_open = socket_set(fd, SOL_SOCKET, SO_REUSEADDR, is_tcp) &&
                   socket_set(fd, SOL_SOCKET, SO_REUSEPORT, options->shares_port) &&
                   prepare(fd, options->protocol, address) &&
                   (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
                   bind(fd, &native.any, size) == 0 &&
                   (!is_tcp || options->shares_port || listen(fd, options->backlog) == 0) &&
                   socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 0);
    return is_open ? wrap(fd, options->protocol) : give_up(fd);
}

void listen_socket_size_buffers(struct listen_socket *socket, long size)
{
    if (size || socket->has_sized_buffers || !socket->is_activated)
        socket_buffer_set(socket->fd, socket->protocol, size);
    socket->has_sized_buffers = size;
}

void listen_socket_share_port(const struct listen_socket *socket, bool shares)
{
    /* On an activated socket, the option belongs to ReusePort= in the socket unit. */
    if (!socket->is_activated)
        socket_set(socket->fd, SOL_SOCKET, SO_REUSEPORT, shares);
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
    if (socket->fd >= 0)
        close(socket->fd);
    socket->fd = -1;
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
    free(socket->rates);
    free(socket);
}
