#include "service/endpoint.h"

#include "base/datagram.h"
#include "base/socket.h"

#include <errno.h>
#include <event2/util.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

/* A burst must not be lost in echod and blamed on the network. net.core.rmem_max caps it. */
enum { UDP_BUFFER_SIZE = 4 * 1024 * 1024 };

static struct endpoint *give_up(int fd)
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

static struct endpoint *wrap(int fd, enum protocol protocol)
{
    struct endpoint found = { .fd = fd, .protocol = protocol, .references = 1 };
    bool is_udp = protocol == PROTOCOL_UDP;
    if (!address_of_socket(&found.address, fd) || !prepare(fd, protocol, &found.address) ||
        evutil_make_socket_nonblocking(fd) < 0)
        return give_up(fd);

    found.rates = is_udp ? rate_table_new() : NULL;
    struct endpoint *endpoint = found.rates || !is_udp ? malloc(sizeof *endpoint) : NULL;
    if (!endpoint) {
        free(found.rates);
        return give_up(fd);
    }
    *endpoint = found;
    return endpoint;
}

struct endpoint *endpoint_adopt(int fd)
{
    bool is_udp = socket_get(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP;
    bool is_listening = socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1;
    errno = ENOTSOCK;
    return is_udp || is_listening ? wrap(fd, is_udp ? PROTOCOL_UDP : PROTOCOL_TCP) : give_up(fd);
}

/* A socket that shares its port would take clients from the other, so it listens only later. */
struct endpoint *endpoint_open(const struct address *address, enum protocol protocol, int backlog,
                               bool shares_port)
{
    bool is_tcp = protocol == PROTOCOL_TCP;
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, (is_tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    /* On UDP, SO_REUSEADDR would let a second daemon take the port unnoticed. */
    bool is_open =
        socket_set(fd, SOL_SOCKET, SO_REUSEADDR, is_tcp) &&
        socket_set(fd, SOL_SOCKET, SO_REUSEPORT, shares_port) && prepare(fd, protocol, address) &&
        (is_tcp || socket_set(fd, SOL_SOCKET, SO_RCVBUF, UDP_BUFFER_SIZE)) &&
        (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        bind(fd, &native.any, size) == 0 && (!is_tcp || shares_port || listen(fd, backlog) == 0) &&
        socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 0);
    return is_open ? wrap(fd, protocol) : give_up(fd);
}

void endpoint_share_port(const struct endpoint *endpoint, bool shares)
{
    /* There, the option is ReusePort= of the socket unit. */
    if (!endpoint->is_activated)
        socket_set(endpoint->fd, SOL_SOCKET, SO_REUSEPORT, shares);
}

bool endpoint_listen(const struct endpoint *endpoint, int backlog)
{
    return endpoint->protocol != PROTOCOL_TCP || listen(endpoint->fd, backlog) == 0;
}

int endpoint_accept(const struct endpoint *endpoint, struct address *client)
{
    union socket_address peer = { .ipv6 = { 0 } };
    socklen_t size = sizeof peer;
    int fd = accept4(endpoint->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    *client = address_from_socket(&peer);
    /* The client that started echod connected before the listening socket had the option. */
    if (fd >= 0 && endpoint->is_activated)
        socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return fd;
}

bool endpoint_is_spare(const struct endpoint *endpoint)
{
    return endpoint->references == 1 && !endpoint->is_activated;
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->fd >= 0)
        close(endpoint->fd);
    endpoint->fd = -1;
}

struct endpoint *endpoint_retain(struct endpoint *endpoint)
{
    endpoint->references++;
    return endpoint;
}

void endpoint_release(struct endpoint *endpoint)
{
    if (--endpoint->references > 0)
        return;
    endpoint_close(endpoint);
    free(endpoint->rates);
    free(endpoint);
}
