#include "echoprobe/net/link.h"

#include "echoprobe/net/surprise.h"
#include "lib/base/socket.h"
#include "lib/tls/error.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static ssize_t explain_end(const struct link *link, struct problem *problem)
{
    if (link->was_reset)
        problem_set(problem, PROBLEM_RESET, "the connection was reset");
    else
        problem_set(problem, PROBLEM_FIN, "the server closed the connection (%s)",
                    link_options(link)->transport == TRANSPORT_DTLS ? "close_notify" : "FIN");
    if (!link->has_heard)
        problem->hint = SURPRISE_NOTHING;
    return LINK_ENDED;
}

static ssize_t explain_errno(struct link *link, struct problem *problem)
{
    int cause = errno;
    if (cause == EAGAIN)
        return LINK_AGAIN;
    link->was_reset |= cause == ECONNRESET || cause == EPIPE;
    if (uses_datagrams(link_options(link)))
        problem_set(problem, link->has_heard ? PROBLEM_BROKEN : PROBLEM_CONNECT,
                    "cannot reach %s over UDP: %m", ADDRESS_TEXT(&link->peer));
    else if (link->was_reset)
        explain_end(link, problem);
    else
        problem_set(problem, PROBLEM_BROKEN, "the connection broke: %m");
    problem->cause = cause;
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
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (!link->has_heard && reason >= SSL_AD_REASON_OFFSET)
        client_tls_explain(&link->request.target->tls, link->tls, SERVER_TEXT(link), problem);
    else
        problem_set(problem, PROBLEM_BROKEN, "TLS failed: %s", tls_error_take());
    return LINK_ENDED;
}

void link_keep_greeting(char text[static GREETING_KEPT], const char *bytes, size_t size)
{
    size_t length = strlen(text);
    for (size_t i = 0; i < size && bytes[i] != '\n' && length + sizeof "\\xff" <= GREETING_KEPT;
         i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte != '\r')
            length += (size_t)snprintf(text + length, sizeof "\\xff",
                                       isprint(byte) ? "%c" : "\\x%02x", byte);
    }
}

const char *link_instance(char name[static GREETING_KEPT], const char *greeting)
{
    const char *start = greeting + strspn(greeting, " ");
    snprintf(name, GREETING_KEPT, "%.*s", (int)strcspn(start, " "), start);
    return name;
}

bool link_repeats_greeting(const struct link *link, const char *bytes, size_t size)
{
    if (!link->asked_at || link->step != STEP_OPEN || size != link->greeting_size)
        return false;
    char text[GREETING_KEPT] = "";
    link_keep_greeting(text, bytes, size);
    return strcmp(text, link->greeting) == 0;
}

ssize_t link_read(struct link *link, char *bytes, size_t capacity, struct problem *problem)
{
    ssize_t size = link->tls ? SSL_read(link->tls, bytes, (int)capacity)
                             : wire_receive(&link->wire, bytes, capacity);
    if (size > 0 || (size == 0 && uses_datagrams(link_options(link)) && !link->tls)) {
        link->has_heard = true;
        return link_repeats_greeting(link, bytes, (size_t)size) ? LINK_AGAIN : size;
    }
    if (link->tls)
        return explain_tls(link, (int)size, problem);
    return size == 0 ? explain_end(link, problem) : explain_errno(link, problem);
}

ssize_t link_write(struct link *link, const char *bytes, size_t size, struct problem *problem)
{
    ssize_t sent =
        link->tls ? SSL_write(link->tls, bytes, (int)size) : wire_send(&link->wire, bytes, size);
    if (sent > 0 || (sent == 0 && size == 0))
        return sent;
    return link->tls ? explain_tls(link, (int)sent, problem) : explain_errno(link, problem);
}

ssize_t link_write_train(struct link *link, const char *bytes, const struct train *train,
                         struct problem *problem)
{
    ssize_t sent = wire_send_train(&link->wire, bytes, train);
    return sent >= 0 ? sent : explain_errno(link, problem);
}

bool link_has_buffered(const struct link *link)
{
    return link->tls && SSL_has_pending(link->tls);
}

bool link_half_close(struct link *link)
{
    int result = link->tls ? SSL_shutdown(link->tls) : 0;
    if (result < 0 && SSL_get_error(link->tls, result) == SSL_ERROR_WANT_WRITE)
        return false;
    ERR_clear_error();
    shutdown(link->wire.fd, SHUT_WR);
    return true;
}

void link_close(struct link *link, bool with_reset)
{
    /* DTLS has no reset, and without close_notify the server would keep the session. */
    with_reset &= !uses_datagrams(link_options(link));
    if (link->tls && link->step >= STEP_GREETING && !with_reset)
        SSL_shutdown(link->tls);
    if (link->tls)
        ERR_clear_error();
    SSL_free(link->tls);
    if (link->wire.fd >= 0 && with_reset)
        socket_reset_on_close(link->wire.fd);
    if (link->wire.fd >= 0)
        close(link->wire.fd);
    free(link->egress);
    free(link->greeting);
    *link = (struct link){ .request = link->request, .wire.fd = -1 };
}
