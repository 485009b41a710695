#include "probe/link.h"

#include "base/socket.h"
#include "tls/error.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct address *link_address(const struct link *link)
{
    return &link->target->addresses[link->address];
}

static ssize_t explain_errno(struct link *link, struct problem *problem)
{
    if (errno == EAGAIN || errno == EINTR)
        return LINK_AGAIN;
    link->was_reset |= errno == ECONNRESET;
    if (link->target->options->udp)
        problem_set(problem, link->has_heard ? PROBLEM_BROKEN : PROBLEM_CONNECT,
                    "cannot reach %s over UDP: %m", ADDRESS_TEXT(link_address(link)));
    else if (errno == ECONNRESET || errno == EPIPE)
        problem_set(problem, PROBLEM_RESET, "the connection was reset");
    else
        problem_set(problem, PROBLEM_BROKEN, "the connection broke: %m");
    return LINK_ENDED;
}

static ssize_t explain_end(const struct link *link, struct problem *problem)
{
    if (link->was_reset)
        problem_set(problem, PROBLEM_RESET, "the connection was reset");
    else
        problem_set(problem, PROBLEM_FIN, "the server closed the connection (FIN)");
    return LINK_ENDED;
}

static ssize_t explain_tls(struct link *link, int result, struct problem *problem)
{
    int cause = errno;
    int error = SSL_get_error(link->tls, result);
    errno = cause;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return LINK_AGAIN;
    if (error == SSL_ERROR_ZERO_RETURN)
        return explain_end(link, problem);
    if (error == SSL_ERROR_SYSCALL) {
        ERR_clear_error();
        return explain_errno(link, problem);
    }
    /* In TLS 1.3, a server refuses our certificate only after we think the handshake done. */
    if (link->has_heard)
        problem_set(problem, PROBLEM_BROKEN, "TLS failed: %s", tls_error_take());
    else
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s",
                    ADDRESS_TEXT(link_address(link)), tls_error_take());
    return LINK_ENDED;
}

ssize_t link_read(struct link *link, char *bytes, size_t capacity, struct problem *problem)
{
    ssize_t size =
        link->tls ? SSL_read(link->tls, bytes, (int)capacity) : recv(link->fd, bytes, capacity, 0);
    if (size > 0 || (size == 0 && link->target->options->udp)) {
        link->has_heard = true;
        return size;
    }
    if (link->tls)
        return explain_tls(link, (int)size, problem);
    return size == 0 ? explain_end(link, problem) : explain_errno(link, problem);
}

ssize_t link_write(struct link *link, const char *bytes, size_t size, struct problem *problem)
{
    ssize_t sent =
        link->tls ? SSL_write(link->tls, bytes, (int)size) : send(link->fd, bytes, size, 0);
    if (sent > 0)
        return sent;
    return link->tls ? explain_tls(link, (int)sent, problem) : explain_errno(link, problem);
}

bool link_has_buffered(const struct link *link)
{
    return link->tls && SSL_has_pending(link->tls);
}

void link_close(struct link *link, bool with_reset)
{
    if (link->tls && link->step == STEP_OPEN && !with_reset)
        SSL_shutdown(link->tls);
    if (link->tls)
        ERR_clear_error();
    SSL_free(link->tls);
    if (link->fd >= 0 && with_reset)
        socket_reset_on_close(link->fd);
    if (link->fd >= 0)
        close(link->fd);
    free(link->greeting);
    *link = (struct link){ .target = link->target, .fd = -1 };
}
