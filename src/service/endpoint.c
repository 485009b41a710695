#include "service/endpoint.h"

#include "base/socket.h"

#include <errno.h>
#include <event2/util.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

static struct endpoint *give_up(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return NULL;
}

static struct endpoint *wrap(int fd)
{
    struct address address;
    errno = ENOTSOCK;
    /* Accepted sockets inherit TCP_NODELAY, which saves a call for each. */
    if (!address_of_socket(&address, fd) || !socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
        evutil_make_socket_nonblocking(fd) < 0)
        return give_up(fd);
    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return give_up(fd);
    *endpoint = (struct endpoint){ .fd = fd, .address = address, .references = 1 };
    return endpoint;
}

struct endpoint *endpoint_adopt(int fd)
{
    bool is_listening = socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) == 1;
    errno = ENOTSOCK;
    return is_listening ? wrap(fd) : give_up(fd);
}

/* A socket that shares its port would take clients from the other, so it listens only later. */
struct endpoint *endpoint_open(const struct address *address, int backlog, bool shares_port)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return NULL;
    bool is_open = socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
                   socket_set(fd, SOL_SOCKET, SO_REUSEPORT, shares_port) &&
                   socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
                   (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
                   bind(fd, &native.any, size) == 0 && (shares_port || listen(fd, backlog) == 0) &&
                   socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 0);
    return is_open ? wrap(fd) : give_up(fd);
}

void endpoint_share_port(const struct endpoint *endpoint, bool shares)
{
    socket_set(endpoint->fd, SOL_SOCKET, SO_REUSEPORT, shares);
}

void endpoint_set_backlog(const struct endpoint *endpoint, int backlog)
{
    listen(endpoint->fd, backlog);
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

bool endpoint_is_last_use(const struct endpoint *endpoint)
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
    free(endpoint);
}
