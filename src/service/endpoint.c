#include "service/endpoint.h"

#include "base/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

static bool listen_on(struct endpoint *endpoint, const struct address *address, int backlog)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    endpoint->fd = fd;
    /* Accepted sockets inherit TCP_NODELAY, which saves a call for each. */
    return fd >= 0 && socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
           socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
           bind(fd, &native.any, size) == 0 && listen(fd, backlog) == 0 &&
           address_of_socket(&endpoint->address, fd);
}

struct endpoint *endpoint_open(const struct address *address, int backlog)
{
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (!endpoint)
        return NULL;
    endpoint->references = 1;
    if (listen_on(endpoint, address, backlog))
        return endpoint;
    int cause = errno;
    endpoint_release(endpoint);
    errno = cause;
    return NULL;
}

void endpoint_close(struct endpoint *endpoint)
{
    if (endpoint->fd >= 0)
        close(endpoint->fd);
    endpoint->fd = -1;
}

void endpoint_release(struct endpoint *endpoint)
{
    if (--endpoint->references > 0)
        return;
    endpoint_close(endpoint);
    free(endpoint);
}
