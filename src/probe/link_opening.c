#include "probe/link.h"

#include "base/socket.h"
#include "proto/proxy_header.h"
#include "tls/error.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GREETING_LIMIT = 128 * 1024 };

static bool bind_source(const struct link *link)
{
    union socket_address source;
    socklen_t size = address_to_socket(&link->target->source, &source);
    /* The port is then chosen at connect, which allows far more of them. */
    socket_set(link->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(link->fd, &source.any, size) == 0;
}

static enum link_need dial(struct link *link, struct problem *problem)
{
    const struct probe_options *options = link->target->options;
    while (link->addresses_tried++ < link->target->address_count) {
        if (link->fd >= 0)
            close(link->fd);
        if (link->addresses_tried > 1)
            link->address = (link->address + 1) % link->target->address_count;
        union socket_address native;
        socklen_t size = address_to_socket(link_address(link), &native);
        int type = options->udp ? SOCK_DGRAM : SOCK_STREAM;
        link->began_at = clock_now();
        link->fd = socket(native.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->fd >= 0 && options->source && !bind_source(link)) {
            problem_set(problem, PROBLEM_CONNECT, "cannot connect from %s: %m", options->source);
            return LINK_FAILED;
        }
        if (link->fd >= 0 && (options->udp || socket_set(link->fd, IPPROTO_TCP, TCP_NODELAY, 1)) &&
            (connect(link->fd, &native.any, size) == 0 || errno == EINPROGRESS))
            return LINK_NEEDS_WRITE;
        problem_set(problem, PROBLEM_CONNECT, "cannot connect to %s: %m",
                    ADDRESS_TEXT(link_address(link)));
    }
    return LINK_FAILED;
}

static enum link_need dial_next(struct link *link, int cause, struct problem *problem)
{
    problem_set(problem, PROBLEM_CONNECT, "cannot connect to %s: %s",
                ADDRESS_TEXT(link_address(link)), strerror(cause));
    return dial(link, problem);
}

enum link_need link_begin(struct link *link, struct target *target, struct problem *problem)
{
    *link = (struct link){ .target = target, .fd = -1, .address = target->preferred };
    enum link_need need = dial(link, problem);
    /* A server on this machine has answered by now, and asking is cheaper than watching. */
    struct address peer;
    bool is_connected = need == LINK_NEEDS_WRITE && address_of_peer(&peer, link->fd);
    return is_connected ? link_continue(link, problem) : need;
}

static enum link_need refuse_greeting(struct link *link, const char *cause, struct problem *problem)
{
    char copy[sizeof problem->text];
    snprintf(copy, sizeof copy, "%s", cause);
    problem_set(problem, PROBLEM_GREETING, "no greeting from %s: %.300s",
                ADDRESS_TEXT(link_address(link)), copy);
    return LINK_FAILED;
}

static void keep_greeting_byte(struct link *link, unsigned char byte)
{
    size_t length = strlen(link->greeting);
    if (byte != '\r' && length + sizeof "\\xff" <= GREETING_KEPT)
        snprintf(link->greeting + length, sizeof "\\xff", isprint(byte) ? "%c" : "\\x%02x", byte);
}

/* A byte at a time, so that whatever follows the line is judged as echo. */
static enum link_need read_greeting(struct link *link, struct problem *problem)
{
    if (!link->greeting && !(link->greeting = calloc(1, GREETING_KEPT)))
        return refuse_greeting(link, strerror(errno), problem);
    for (; link->greeting_size < GREETING_LIMIT; link->greeting_size++) {
        char byte;
        ssize_t size = link_read(link, &byte, 1, problem);
        if (size == LINK_AGAIN)
            return LINK_NEEDS_READ;
        if (size == LINK_ENDED)
            return problem_is_in_opening(problem) ? LINK_FAILED
                                                  : refuse_greeting(link, problem->text, problem);
        if (byte == '\n') {
            link->step = STEP_OPEN;
            return LINK_READY;
        }
        keep_greeting_byte(link, (unsigned char)byte);
    }
    return refuse_greeting(link, "128 KiB came without a newline", problem);
}

static enum link_need await_greeting(struct link *link, struct problem *problem)
{
    bool expects_one = link->target->options->greeting;
    link->step = expects_one ? STEP_GREETING : STEP_OPEN;
    return expects_one ? read_greeting(link, problem) : LINK_READY;
}

static enum link_need shake_hands(struct link *link, struct problem *problem)
{
    errno = 0;
    int result = SSL_do_handshake(link->tls);
    if (result == 1) {
        link->shook_hands_at = clock_now();
        return await_greeting(link, problem);
    }
    const char *cause = errno == ECONNRESET ? "the connection was reset" : "the server hung up";
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? LINK_NEEDS_READ : LINK_NEEDS_WRITE;

    long verdict = link->target->options->insecure ? X509_V_OK : SSL_get_verify_result(link->tls);
    if (verdict != X509_V_OK)
        problem_set(problem, PROBLEM_HANDSHAKE,
                    "the certificate of %s does not verify: %s; see --ca, --sni and --insecure",
                    ADDRESS_TEXT(link_address(link)), X509_verify_cert_error_string(verdict));
    else
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s",
                    ADDRESS_TEXT(link_address(link)),
                    error == SSL_ERROR_SSL ? tls_error_take() : cause);
    ERR_clear_error();
    return LINK_FAILED;
}

static bool send_proxy_header(const struct link *link)
{
    struct address source;
    if (!address_of_socket(&source, link->fd))
        return false;
    char header[PROXY_V1_MAX + 1];
    size_t size = proxy_header_write(header, (int)link->target->options->proxy_version, &source,
                                     link_address(link));
    return send(link->fd, header, size, 0) == (ssize_t)size;
}

static enum link_need finish_connecting(struct link *link, struct problem *problem)
{
    struct target *target = link->target;
    int cause = socket_get(link->fd, SOL_SOCKET, SO_ERROR);
    if (cause != 0)
        return dial_next(link, cause, problem);
    link->connected_at = clock_now();
    target->preferred = link->address;
    if (target->options->proxy_version && !send_proxy_header(link))
        return dial_next(link, errno, problem);
    if (!target->tls)
        return await_greeting(link, problem);
    link->tls = target_new_session(target, link->fd);
    if (!link->tls) {
        problem_set(problem, PROBLEM_HANDSHAKE, "cannot set up TLS: %s", tls_error_take());
        return LINK_FAILED;
    }
    link->step = STEP_HANDSHAKE;
    return shake_hands(link, problem);
}

enum link_need link_continue(struct link *link, struct problem *problem)
{
    if (link->step == STEP_CONNECT)
        return finish_connecting(link, problem);
    return link->step == STEP_HANDSHAKE ? shake_hands(link, problem) : read_greeting(link, problem);
}

enum link_need link_time_out(struct link *link, struct problem *problem)
{
    if (link->step == STEP_CONNECT)
        return dial_next(link, ETIMEDOUT, problem);
    if (link->step == STEP_GREETING)
        return refuse_greeting(link, "timed out; does the server send one?", problem);
    problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s timed out",
                ADDRESS_TEXT(link_address(link)));
    return LINK_FAILED;
}
