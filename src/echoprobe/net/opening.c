/* The steps that open a link: connect, PROXY header, handshake, greeting. */
#include "echoprobe/net/link.h"

#include "lib/base/socket.h"
#include "lib/proto/proxy_header.h"
#include "lib/tls/dtls.h"
#include "lib/tls/error.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { GREETING_LIMIT = 128 * 1024, DATAGRAM_BUFFER_SIZE = 8 * MEBIBYTE, WHO_TRIES = 3 };

static const struct probe_options *options_of(const struct link *link)
{
    return link->target->options;
}

static bool bind_source(const struct link *link)
{
    union socket_address source;
    socklen_t size = address_to_socket(&link->target->source, &source);
    /* The port is then chosen at connect, which allows far more of them. */
    socket_set(link->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(link->fd, &source.any, size) == 0;
}

static void set_options(const struct link *link)
{
    /* SO_RCVBUFFORCE goes beyond net.core.rmem_max, but only root may use it. */
    if (!options_of(link)->udp)
        socket_set(link->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    else if (!socket_set(link->fd, SOL_SOCKET, SO_RCVBUFFORCE, DATAGRAM_BUFFER_SIZE))
        socket_set(link->fd, SOL_SOCKET, SO_RCVBUF, DATAGRAM_BUFFER_SIZE);
    if (link->buffer_size) {
        socket_set(link->fd, SOL_SOCKET, SO_RCVBUF, link->buffer_size);
        socket_set(link->fd, SOL_SOCKET, SO_SNDBUF, link->buffer_size);
    }
}

static void note_failure_to_connect(const struct link *link, int cause, struct problem *problem)
{
    problem_set(problem, PROBLEM_CONNECT, "cannot connect to %s: %s", ADDRESS_TEXT(&link->peer),
                strerror(cause));
    problem->cause = cause;
    problem->is_own = error_is_shortage(cause) || cause == EADDRNOTAVAIL;
    if (cause == EADDRNOTAVAIL)
        problem_append(problem, "; this machine has no local port or address left for it");
}

static enum link_need dial(struct link *link, struct problem *problem)
{
    const struct target *target = link->target;
    while (link->addresses_tried++ < target->address_count) {
        if (link->fd >= 0)
            close(link->fd);
        if (link->addresses_tried > 1)
            link->address_index = (link->address_index + 1) % target->address_count;
        link->peer = target->addresses[link->address_index];
        link->peer.port = link->port;
        union socket_address native;
        socklen_t size = address_to_socket(&link->peer, &native);
        int type = options_of(link)->udp ? SOCK_DGRAM : SOCK_STREAM;
        link->began_at = awake_now(link->clock);
        link->fd = socket(native.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->fd >= 0 && options_of(link)->source && !bind_source(link)) {
            problem_set(problem, PROBLEM_CONNECT, "cannot connect from %s: %m",
                        options_of(link)->source);
            problem->is_own = true;
            return LINK_FAILED;
        }
        if (link->fd >= 0) {
            set_options(link);
            if (connect(link->fd, &native.any, size) == 0 || errno == EINPROGRESS)
                return LINK_NEEDS_WRITE;
        }
        note_failure_to_connect(link, errno, problem);
    }
    return LINK_FAILED;
}

static enum link_need dial_next(struct link *link, int cause, struct problem *problem)
{
    note_failure_to_connect(link, cause, problem);
    return dial(link, problem);
}

enum link_need link_begin(struct link *link, struct problem *problem)
{
    link->fd = -1;
    link->address_index = link->target->preferred;
    enum link_need need = dial(link, problem);
    /* A connect to this machine is complete by now, and getpeername is cheaper than polling. */
    struct address peer;
    bool is_connected = need == LINK_NEEDS_WRITE && address_of_peer(&peer, link->fd);
    return is_connected ? link_continue(link, problem) : need;
}

static enum link_need refuse_greeting(struct link *link, const char *cause, struct problem *problem)
{
    struct problem refusal;
    problem_set(&refusal, PROBLEM_GREETING, "no greeting from %s: %.300s",
                ADDRESS_TEXT(&link->peer), cause);
    *problem = refusal;
    return LINK_FAILED;
}

static enum link_need explain_lack_of_greeting(struct link *link, ssize_t result,
                                               struct problem *problem)
{
    if (result == LINK_AGAIN)
        return LINK_NEEDS_READ;
    return problem_is_in_opening(problem) ? LINK_FAILED
                                          : refuse_greeting(link, problem->text, problem);
}

/* A byte at a time, so that whatever follows the line is judged as echo. */
static enum link_need read_greeting_line(struct link *link, struct problem *problem)
{
    for (; link->greeting_size < GREETING_LIMIT; link->greeting_size++) {
        char byte;
        ssize_t size = link_read(link, &byte, 1, problem);
        if (size < 0)
            return explain_lack_of_greeting(link, size, problem);
        if (byte == '\n') {
            link->step = STEP_OPEN;
            return LINK_READY;
        }
        link_keep_greeting(link->greeting, &byte, 1);
    }
    return refuse_greeting(link, "128 KiB came without a newline", problem);
}

static enum link_need read_answer_to_who(struct link *link, struct problem *problem)
{
    char answer[GREETING_KEPT];
    ssize_t size = link_read(link, answer, sizeof answer, problem);
    if (size < 0)
        return explain_lack_of_greeting(link, size, problem);
    *link->greeting = '\0';
    link_keep_greeting(link->greeting, answer, (size_t)size);
    if (strncmp(link->greeting, "WHO? ", strlen("WHO? ")) == 0)
        return refuse_greeting(link, "it echoed WHO?; set udp_greeting on the server", problem);
    link->greeting_size = (size_t)size;
    link->step = STEP_OPEN;
    return LINK_READY;
}

/* The server cuts its answer to the size of the question, hence the padding. */
static enum link_need ask_who(struct link *link, struct problem *problem)
{
    char question[GREETING_KEPT + 1];
    snprintf(question, sizeof question, "%-*s", GREETING_KEPT, "WHO?");
    link->asked_at = awake_now(link->clock);
    return link_write(link, question, GREETING_KEPT, problem) == LINK_ENDED ? LINK_FAILED
                                                                            : LINK_NEEDS_READ;
}

static enum link_need await_greeting(struct link *link, struct problem *problem)
{
    link->step = options_of(link)->greeting ? STEP_GREETING : STEP_OPEN;
    if (link->step == STEP_OPEN)
        return LINK_READY;
    if (!link->greeting && !(link->greeting = calloc(1, GREETING_KEPT))) {
        problem_set_own(problem);
        return LINK_FAILED;
    }
    return options_of(link)->udp && !link->tls ? ask_who(link, problem)
                                               : read_greeting_line(link, problem);
}

enum link_need link_ask_again(struct link *link, struct problem *problem)
{
    link->began_at = awake_now(link->clock);
    return await_greeting(link, problem);
}

/* NULL, or the flag that may mend a handshake which failed for this reason. */
static const char *suggest_flag(const struct probe_options *options, int reason)
{
    switch (reason) {
#ifdef SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED /* OpenSSL 3.0.2 of Ubuntu 22.04 lacks it. */
    case SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED:
#endif
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
        return options->tls_version == UNSET
                   ? "for an old server, add --tls-version 1.0 or --tls-version 1.1"
                   : "try another --tls-version";
    case SSL_R_UNEXPECTED_MESSAGE:
    case SSL_R_WRONG_VERSION_NUMBER:
        return "the server may not speak TLS on this port";
    default:
        return NULL;
    }
}

static void note_refused_psk(const struct link *link, struct problem *problem)
{
    problem_set(problem, PROBLEM_HANDSHAKE, "%s did not take the key of --psk-file",
                ADDRESS_TEXT(&link->peer));
}

static void explain_handshake(const struct link *link, int error, int cause,
                              struct problem *problem)
{
    const struct probe_options *options = options_of(link);
    const char *peer = ADDRESS_TEXT(&link->peer);
    long verdict = options->insecure ? X509_V_OK : SSL_get_verify_result(link->tls);
    const char *hint = suggest_flag(options, ERR_GET_REASON(ERR_peek_error()));
    if (verdict != X509_V_OK && options->psk_file)
        note_refused_psk(link, problem);
    else if (verdict != X509_V_OK)
        problem_set(problem, PROBLEM_HANDSHAKE,
                    "the certificate of %s does not verify: %s; see --ca, --sni and --insecure",
                    peer, X509_verify_cert_error_string(verdict));
    else if (error == SSL_ERROR_SYSCALL && options->dtls)
        note_failure_to_connect(link, cause, problem);
    else if (error == SSL_ERROR_SSL)
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s", peer,
                    tls_error_take());
    else
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s", peer,
                    cause == ECONNRESET ? "the connection was reset" : "the server hung up");
    problem->hint = hint;
    ERR_clear_error();
}

static enum link_need continue_handshake(struct link *link, struct problem *problem)
{
    errno = 0;
    int result = SSL_do_handshake(link->tls);
    int cause = errno;
    /* In TLS 1.3, a server that does not know the key may go on with its certificate. */
    if (result == 1 && options_of(link)->psk_file && SSL_get0_peer_certificate(link->tls)) {
        note_refused_psk(link, problem);
        return LINK_FAILED;
    }
    if (result == 1) {
        link->handshake_done_at = awake_now(link->clock);
        return await_greeting(link, problem);
    }
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? LINK_NEEDS_READ : LINK_NEEDS_WRITE;
    explain_handshake(link, error, cause, problem);
    return LINK_FAILED;
}

static bool send_proxy_header(const struct link *link, const struct address *own)
{
    char header[PROXY_V1_MAX + 1];
    size_t size =
        proxy_header_write(header, (int)options_of(link)->proxy_protocol, own, &link->peer);
    return send(link->fd, header, size, 0) == (ssize_t)size;
}

static enum link_need finish_connecting(struct link *link, struct problem *problem)
{
    struct target *target = link->target;
    struct address own = { 0 };
    int cause = socket_get(link->fd, SOL_SOCKET, SO_ERROR);
    address_of_socket(&own, link->fd);
    /* Where nothing listens, the kernel may give a socket the very port that it dials. Such a
     * socket is connected to itself, and would be its own echo. */
    if (cause == 0 && own.port == link->peer.port && address_same_ip(&own, &link->peer)) {
        socket_reset_on_close(link->fd);
        cause = ECONNREFUSED;
    }
    if (cause != 0)
        return dial_next(link, cause, problem);
    link->connected_at = awake_now(link->clock);
    target->preferred = link->address_index;
    if (target->options->proxy_protocol && !send_proxy_header(link, &own))
        return dial_next(link, errno, problem);
    if (!target->tls.context)
        return await_greeting(link, problem);
    link->tls = client_tls_new_session(&target->tls, link->fd, &link->peer);
    if (!link->tls) {
        problem_set(problem, PROBLEM_HANDSHAKE, "cannot set up TLS: %s", tls_error_take());
        problem->is_own = true;
        return LINK_FAILED;
    }
    link->step = STEP_HANDSHAKE;
    return continue_handshake(link, problem);
}

enum link_need link_continue(struct link *link, struct problem *problem)
{
    if (link->step == STEP_CONNECT)
        return finish_connecting(link, problem);
    if (link->step == STEP_HANDSHAKE)
        return continue_handshake(link, problem);
    return link->asked_at ? read_answer_to_who(link, problem) : read_greeting_line(link, problem);
}

nanos link_wake_at(const struct link *link)
{
    nanos timeout = options_of(link)->timeout;
    nanos deadline = link->began_at + timeout;
    if (link->asked_at)
        return MIN(deadline, link->asked_at + timeout / WHO_TRIES + 1);
    if (!options_of(link)->dtls || link->step != STEP_HANDSHAKE)
        return deadline;
    nanos wait = dtls_time_to_retransmit(link->tls);
    return wait == NEVER ? deadline : MIN(deadline, awake_now(link->clock) + wait);
}

static enum link_need time_out(struct link *link, struct problem *problem)
{
    const struct probe_options *options = options_of(link);
    if (link->step == STEP_CONNECT)
        return dial_next(link, ETIMEDOUT, problem);
    if (link->step == STEP_GREETING) {
        refuse_greeting(link, "timed out; check that the server sends one", problem);
        problem->hint = options->tls ? NULL : "if it speaks TLS, add --tls or --dtls";
    } else {
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s timed out",
                    ADDRESS_TEXT(&link->peer));
        problem->hint = options->dtls && options->psk_file ? "a wrong key shows only so" : NULL;
    }
    /* Over UDP, nothing at all may have answered. */
    if (options->udp && (!link->tls || BIO_number_read(SSL_get_rbio(link->tls)) == 0))
        problem->cause = ETIMEDOUT;
    return LINK_FAILED;
}

enum link_need link_on_timer(struct link *link, struct problem *problem)
{
    nanos now = awake_now(link->clock);
    if (now >= link->began_at + options_of(link)->timeout)
        return time_out(link, problem);
    if (link->step == STEP_CONNECT)
        return LINK_NEEDS_WRITE;
    if (link->asked_at && now >= link_wake_at(link))
        return ask_who(link, problem);
    if (options_of(link)->dtls)
        DTLSv1_handle_timeout(link->tls);
    return link_continue(link, problem);
}
