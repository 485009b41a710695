#include "echoprobe/net/opening.h"

#include "echoprobe/net/egress.h"
#include "echoprobe/net/surprise.h"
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

enum { GREETING_LIMIT = 128 * 1024, WHO_TRIES = 3 };

static enum link_need fail_for_own_shortage(struct problem *problem)
{
    problem_set_own(problem);
    return LINK_FAILED;
}

/* The step that connects. */

static bool bind_source(const struct link *link)
{
    union socket_address source;
    socklen_t size = address_to_socket(&link->request.target->source, &source);
    /* The port is then chosen at connect, which allows far more of them. */
    socket_set(link->wire.fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    return bind(link->wire.fd, &source.any, size) == 0;
}

static void set_options(const struct link *link)
{
    int fd = link->wire.fd;
    if (link->wire.is_datagram)
        wire_prepare_datagrams(fd, address_is_ipv4(&link->peer));
    else
        socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (link->request.buffer_size) {
        socket_set(fd, SOL_SOCKET, SO_RCVBUF, link->request.buffer_size);
        socket_set(fd, SOL_SOCKET, SO_SNDBUF, link->request.buffer_size);
    }
}

static void note_failure_to_connect(const struct link *link, int cause, struct problem *problem)
{
    /* UDP says EAGAIN for it. */
    bool lacks_port = cause == EADDRNOTAVAIL || cause == EAGAIN;
    problem_set(problem, PROBLEM_CONNECT, "cannot connect to %s%s: %s",
                link_options(link)->via.protocol ? "the proxy " : "", ADDRESS_TEXT(&link->peer),
                lacks_port ? "this machine has no local port or address left for it"
                           : strerror(cause));
    problem->cause = cause;
    problem->is_own = error_is_shortage(cause) || lacks_port;
}

static enum link_need dial(struct link *link, struct problem *problem)
{
    const struct probe_options *options = link_options(link);
    const struct address_list *addresses = &link->request.target->addresses;
    for (; link->tries_left > 0; link->tries_left--, link->address_index++) {
        if (link->wire.fd >= 0)
            close(link->wire.fd);
        link->address_index %= addresses->count;
        link->peer = addresses->items[link->address_index];
        link->peer.port = options->via.protocol ? options->via.port : link->request.port;
        union socket_address native;
        socklen_t size = address_to_socket(&link->peer, &native);
        int type = link->wire.is_datagram ? SOCK_DGRAM : SOCK_STREAM;
        link->began_at = link->step_began_at = awake_now(link->clock);
        link->wire.fd = socket(native.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (link->wire.fd >= 0 && options->source && !bind_source(link)) {
            problem_set(problem, PROBLEM_CONNECT, "cannot connect from %s: %m", options->source);
            problem->is_own = true;
            return LINK_FAILED;
        }
        if (link->wire.fd >= 0) {
            set_options(link);
            if (connect(link->wire.fd, &native.any, size) == 0 || errno == EINPROGRESS)
                return LINK_NEEDS_WRITE;
        }
        note_failure_to_connect(link, errno, problem);
    }
    return LINK_FAILED;
}

static enum link_need dial_next(struct link *link, int cause, struct problem *problem)
{
    note_failure_to_connect(link, cause, problem);
    link->tries_left--;
    link->address_index++;
    return dial(link, problem);
}

/* Where nothing listens, the kernel may give a socket the very port that it dials. Such a socket
 * would be its own echo. The peer is asked of the kernel, which makes 0.0.0.0 a local address. */
static bool is_connected_to_itself(const struct link *link)
{
    struct address own;
    struct address peer;
    return address_of_socket(&own, link->wire.fd) && own.port == link->peer.port &&
           address_of_peer(&peer, link->wire.fd) && address_same_ip(&own, &peer);
}

static enum link_need finish_connecting(struct link *link, struct problem *problem)
{
    int cause = socket_get(link->wire.fd, SOL_SOCKET, SO_ERROR);
    if (cause == 0 && is_connected_to_itself(link)) {
        socket_reset_on_close(link->wire.fd);
        cause = ECONNREFUSED;
    }
    if (cause != 0)
        return dial_next(link, cause, problem);
    target_note_connected(link->request.target, link->address_index);
    return LINK_READY;
}

static enum link_need begin_connecting(struct link *link, struct problem *problem)
{
    link->wire = (struct wire){ .fd = -1, .is_datagram = uses_datagrams(link_options(link)) };
    if (link->request.target->addresses.count == 0) {
        *problem = link->request.target->unresolved;
        return LINK_FAILED;
    }
    link->address_index = target_choose(link->request.target, &link->tries_left);
    enum link_need need = dial(link, problem);
    /* A connect to this machine is complete by now, and getpeername is cheaper than polling. */
    struct address peer;
    bool is_connected = need == LINK_NEEDS_WRITE && address_of_peer(&peer, link->wire.fd);
    return is_connected ? finish_connecting(link, problem) : need;
}

static enum link_need give_up_connecting(struct link *link, struct problem *problem)
{
    return dial_next(link, ETIMEDOUT, problem);
}

/* The step that goes through an egress proxy. */

static bool wants_tunnel(const struct link *link)
{
    return link_options(link)->via.protocol;
}

static enum link_need lack_tunnel(const struct link *link, const char *cause,
                                  struct problem *problem)
{
    problem_set(problem, PROBLEM_CONNECT, "the proxy %s gave no connection to %s: %s",
                ADDRESS_TEXT(&link->peer), SERVER_TEXT(link), cause);
    return LINK_FAILED;
}

/* The socket has room, since the proxy has answered all that came before. */
static enum link_need send_to_proxy(struct link *link, struct problem *problem)
{
    const struct egress *egress = link->egress;
    return send(link->wire.fd, egress->request, egress->request_size, 0) < 0
               ? lack_tunnel(link, strerror(errno), problem)
               : LINK_NEEDS_READ;
}

static enum link_need begin_tunnel(struct link *link, struct problem *problem)
{
    if (!(link->egress = malloc(sizeof *link->egress)))
        return fail_for_own_shortage(problem);
    egress_begin(link->egress, link_options(link), link->request.port);
    return send_to_proxy(link, problem);
}

static void quote_proxy(const struct link *link, struct problem *problem)
{
    char *answer = (char *)link->egress->answer;
    size_t size = MIN(link->egress->size, EGRESS_KEPT);
    ssize_t more = recv(link->wire.fd, answer + size, EGRESS_KEPT - size, 0);
    problem_append(problem, "; its first bytes were ");
    problem_quote(problem, answer, size + (size_t)MAX(more, 0), SURPRISE_QUOTED_MAX);
}

/* Not through the wire, whose first bytes must be the server's. */
static enum link_need read_from_proxy(struct link *link, struct problem *problem)
{
    enum egress_need need = EGRESS_BYTE;
    lack_tunnel(link, "", problem);
    while (need == EGRESS_BYTE) {
        unsigned char byte;
        ssize_t size = recv(link->wire.fd, &byte, 1, 0);
        if (size < 0 && errno == EAGAIN)
            return LINK_NEEDS_READ;
        if (size <= 0)
            return lack_tunnel(link, size ? strerror(errno) : "it hung up", problem);
        need = egress_feed(link->egress, byte, problem);
    }
    if (need == EGRESS_SEND)
        return send_to_proxy(link, problem);
    if (need == EGRESS_RUBBISH)
        quote_proxy(link, problem);
    free(link->egress);
    link->egress = NULL;
    return need == EGRESS_DONE ? LINK_READY : LINK_FAILED;
}

static enum link_need give_up_tunnel(struct link *link, struct problem *problem)
{
    lack_tunnel(link,
                link->egress->size ? "its answer did not end in time" : "it did not answer in time",
                problem);
    problem->cause = ETIMEDOUT;
    return LINK_FAILED;
}

/* The step that sends a PROXY header. */

static bool wants_proxy_header(const struct link *link)
{
    return link_options(link)->proxy_protocol;
}

/* A new socket has room for it. */
static enum link_need send_proxy_header(struct link *link, struct problem *problem)
{
    char header[PROXY_V1_MAX + 1];
    struct address own = { 0 };
    address_of_socket(&own, link->wire.fd);
    const struct address server = { link->peer.ip, link->peer.scope, link->request.port };
    size_t size =
        proxy_header_write(header, (int)link_options(link)->proxy_protocol, &own, &server);
    if (wire_send(&link->wire, header, size) == (ssize_t)size)
        return LINK_READY;
    note_failure_to_connect(link, errno, problem);
    return LINK_FAILED;
}

/* The step that shakes hands. */

static bool wants_handshake(const struct link *link)
{
    return uses_encryption(link_options(link));
}

/* A plain echo server sends the ClientHello back, which looks like TLS too. */
static enum link_need explain_first_bytes(const struct link *link, struct problem *problem)
{
    const struct wire *wire = &link->wire;
    size_t type_at = wire->is_datagram ? DTLS1_RT_HEADER_LENGTH : SSL3_RT_HEADER_LENGTH;
    bool is_tls = surprise_is_tls(wire->first_bytes, wire->first_size);
    problem->has_heard_tls = is_tls && (*wire->first_bytes == SSL3_RT_ALERT ||
                                        wire->first_bytes[type_at] != SSL3_MT_CLIENT_HELLO);
    if (wire->first_size > 0 && !is_tls) {
        surprise_explain(problem, link_options(link), wire->first_bytes, wire->first_size);
        problem->hint = "the server does not speak TLS on this port";
    }
    return LINK_FAILED;
}

static enum link_need continue_handshake(struct link *link, struct problem *problem)
{
    errno = 0;
    int result = SSL_do_handshake(link->tls);
    int cause = errno;
    /* In TLS 1.3, a server that does not know the key may go on with its certificate. */
    if (result == 1 && !(link_options(link)->psk_file && SSL_get0_peer_certificate(link->tls)))
        return LINK_READY;
    int error = SSL_get_error(link->tls, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ || link->wire.resumes_at ? LINK_NEEDS_READ
                                                                     : LINK_NEEDS_WRITE;
    if (error == SSL_ERROR_SSL || error == SSL_ERROR_NONE) {
        client_tls_explain(&link->request.target->tls, link->tls, SERVER_TEXT(link), problem);
    } else if (link->wire.is_datagram && error == SSL_ERROR_SYSCALL) {
        note_failure_to_connect(link, cause, problem);
    } else {
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s",
                    SERVER_TEXT(link),
                    cause == ECONNRESET ? "the connection was reset" : "the server hung up");
        problem->hint = link->wire.first_size ? NULL : SURPRISE_NOTHING;
    }
    ERR_clear_error();
    return explain_first_bytes(link, problem);
}

static enum link_need begin_handshake(struct link *link, struct problem *problem)
{
    link->tls = client_tls_new_session(&link->request.target->tls);
    if (!link->tls || !wire_attach(&link->wire, link->tls)) {
        problem_set(problem, PROBLEM_HANDSHAKE, "cannot set up TLS: %s", tls_error_take());
        problem->is_own = true;
        return LINK_FAILED;
    }
    link->wire.splits_first_write = link->request.splits_hello;
    return continue_handshake(link, problem);
}

static nanos time_to_resume_handshake(const struct link *link)
{
    if (link->wire.resumes_at)
        return link->wire.resumes_at - clock_now();
    return link->wire.is_datagram ? dtls_time_to_retransmit(link->tls) : NEVER;
}

static enum link_need resume_handshake(struct link *link, struct problem *problem)
{
    if (link->wire.is_datagram)
        DTLSv1_handle_timeout(link->tls);
    return continue_handshake(link, problem);
}

static enum link_need give_up_handshake(struct link *link, struct problem *problem)
{
    problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s timed out", SERVER_TEXT(link));
    if (link->wire.is_datagram && link->wire.first_size == 0)
        problem->cause = ETIMEDOUT;
    else if (link->wire.is_datagram && link_options(link)->psk_file)
        problem->hint = "the server has answered, so the pre-shared key may be wrong";
    return explain_first_bytes(link, problem);
}

/* The step that reads the greeting. */

static bool wants_greeting(const struct link *link)
{
    return link_options(link)->greeting && !link->request.skips_greeting;
}

static enum link_need refuse_greeting(struct link *link, const char *cause, struct problem *problem)
{
    struct problem refusal;
    problem_set(&refusal, PROBLEM_GREETING, "no greeting from %s: %.300s", SERVER_TEXT(link),
                cause);
    *problem = refusal;
    return LINK_FAILED;
}

static enum link_need explain_lack_of_greeting(struct link *link, ssize_t result,
                                               struct problem *problem)
{
    if (result == LINK_AGAIN)
        return LINK_NEEDS_READ;
    const char *hint = problem->hint;
    if (!problem_is_in_opening(problem))
        refuse_greeting(link, problem->text, problem);
    problem->hint = hint;
    return LINK_FAILED;
}

/* An echo server that expects no PROXY header sends it back, and it ends as a line does. */
static enum link_need finish_line(struct link *link, struct problem *problem)
{
    bool is_binary = link->greeting_size == 1 && !*link->greeting;
    const char *start = is_binary ? "\r\n" : link->greeting;
    if (!is_binary && strncmp(start, "PROXY TCP", strlen("PROXY TCP")) != 0 &&
        strcmp(start, "PROXY UNKNOWN") != 0)
        return LINK_READY;
    char next[2];
    /* An empty line is the start of a binary header only if more of that follows at once. */
    if (is_binary && link_read(link, next, sizeof next, problem) < 0)
        return LINK_READY;
    refuse_greeting(link, "something else came", problem);
    surprise_explain(problem, link_options(link), start, strlen(start));
    return LINK_FAILED;
}

/* A byte at a time, so that whatever follows the line is judged as echo. */
static enum link_need read_greeting_line(struct link *link, struct problem *problem)
{
    for (; link->greeting_size < GREETING_LIMIT; link->greeting_size++) {
        char byte;
        ssize_t size = link_read(link, &byte, 1, problem);
        if (size < 0)
            return explain_lack_of_greeting(link, size, problem);
        if (byte == '\n')
            return finish_line(link, problem);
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
    return LINK_READY;
}

static enum link_need read_greeting(struct link *link, struct problem *problem)
{
    return link->asked_at ? read_answer_to_who(link, problem) : read_greeting_line(link, problem);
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

static enum link_need begin_greeting(struct link *link, struct problem *problem)
{
    if (!link->greeting && !(link->greeting = calloc(1, GREETING_KEPT)))
        return fail_for_own_shortage(problem);
    return link_options(link)->transport == TRANSPORT_UDP ? ask_who(link, problem)
                                                          : read_greeting_line(link, problem);
}

static nanos time_to_ask_again(const struct link *link)
{
    nanos gap = link_options(link)->timeout / WHO_TRIES + 1;
    return link->asked_at ? link->asked_at + gap - awake_now(link->clock) : NEVER;
}

static enum link_need ask_again_if_due(struct link *link, struct problem *problem)
{
    return time_to_ask_again(link) <= 0 ? ask_who(link, problem) : LINK_NEEDS_READ;
}

static enum link_need give_up_greeting(struct link *link, struct problem *problem)
{
    refuse_greeting(link, "timed out; check that the server sends one", problem);
    problem->cause = link->asked_at ? ETIMEDOUT : 0;
    return LINK_FAILED;
}

typedef enum link_need step_action(struct link *, struct problem *);

/* An action gives LINK_READY once its step is done. A step that never waits needs only `begin`. */
static const struct step {
    bool (*is_wanted)(const struct link *); /* NULL: always */
    step_action *begin;
    step_action *resume;
    step_action *time_out;
    nanos (*time_to_retry)(const struct link *); /* optional */
    step_action *retry;
} steps[STEP_OPEN] = {
    [STEP_CONNECT] = { .begin = begin_connecting,
                       .resume = finish_connecting,
                       .time_out = give_up_connecting },
    [STEP_VIA] = { wants_tunnel, begin_tunnel, read_from_proxy, .time_out = give_up_tunnel },
    [STEP_PROXY_HEADER] = { .is_wanted = wants_proxy_header, .begin = send_proxy_header },
    [STEP_HANDSHAKE] = { wants_handshake, begin_handshake, continue_handshake, give_up_handshake,
                         time_to_resume_handshake, resume_handshake },
    [STEP_GREETING] = { wants_greeting, begin_greeting, read_greeting, give_up_greeting,
                        time_to_ask_again, ask_again_if_due },
};

bool opening_has_step(const struct link *link, enum link_step step)
{
    return !steps[step].is_wanted || steps[step].is_wanted(link);
}

static enum link_need proceed(struct link *link, step_action *action, struct problem *problem)
{
    enum link_need need = action(link, problem);
    while (need == LINK_READY && link->step < STEP_OPEN) {
        nanos now = awake_now(link->clock);
        link->took[link->step] = now - link->step_began_at;
        link->step_began_at = now;
        while (++link->step < STEP_OPEN && !opening_has_step(link, link->step))
            continue;
        if (link->step < STEP_OPEN)
            need = steps[link->step].begin(link, problem);
    }
    return need;
}

enum link_need opening_begin(struct link *link, struct problem *problem)
{
    return proceed(link, steps[STEP_CONNECT].begin, problem);
}

enum link_need opening_continue(struct link *link, struct problem *problem)
{
    return proceed(link, steps[link->step].resume, problem);
}

enum link_need opening_ask_again(struct link *link, struct problem *problem)
{
    link->step = STEP_GREETING;
    link->began_at = link->step_began_at = awake_now(link->clock);
    return proceed(link, steps[STEP_GREETING].begin, problem);
}

nanos opening_wake_at(const struct link *link)
{
    const struct step *step = &steps[link->step];
    nanos deadline = link->began_at + link_options(link)->timeout;
    nanos wait = step->time_to_retry ? step->time_to_retry(link) : NEVER;
    return wait == NEVER ? deadline : MIN(deadline, awake_now(link->clock) + wait);
}

enum link_need opening_on_timer(struct link *link, struct problem *problem)
{
    const struct step *step = &steps[link->step];
    if (awake_now(link->clock) >= link->began_at + link_options(link)->timeout)
        return proceed(link, step->time_out, problem);
    return step->retry ? proceed(link, step->retry, problem) : LINK_NEEDS_WRITE;
}
