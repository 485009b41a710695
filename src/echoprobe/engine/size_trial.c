#include "echoprobe/engine/size_trial.h"

#include "echoprobe/net/mismatch.h"
#include "lib/base/socket.h"
#include "lib/tls/session.h"

#include <errno.h>
#include <linux/errqueue.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/param.h>

enum { IPV4_HEADERS = 20 + 8, IPV6_HEADERS = 40 + 8, FIRST_SIZE = 64, FIRST_TRIES = 5 };

union control_room {
    struct cmsghdr aligned;
    char bytes[256];
};

static bool is_ipv4(const struct lone_sender *sender)
{
    return address_is_ipv4(&sender->link.peer);
}

size_t lone_overhead(const struct lone_sender *sender)
{
    const SSL *session = sender->link.tls;
    return (is_ipv4(sender) ? IPV4_HEADERS : IPV6_HEADERS) +
           (session ? DTLS_HANDSHAKE_MTU - DTLS_get_data_mtu(session) : 0);
}

size_t lone_payload_max(const struct lone_sender *sender)
{
    return sender->link.tls ? TLS_RECORD_SIZE : DATAGRAM_MAX;
}

void lone_forbid_fragments(struct lone_sender *sender)
{
    int fd = sender->link.fd;
    sender->has_reports = true;
    if (is_ipv4(sender)) {
        socket_set(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
        socket_set(fd, IPPROTO_IP, IP_RECVERR, 1);
        socket_set(fd, IPPROTO_IP, IP_RECVFRAGSIZE, 1);
    } else {
        socket_set(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
        socket_set(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
        socket_set(fd, IPPROTO_IPV6, IPV6_RECVERR, 1);
        socket_set(fd, IPPROTO_IPV6, IPV6_RECVFRAGSIZE, 1);
    }
}

/* IPv4 routers fragment by themselves. In IPv6 only the sender does. */
void lone_allow_fragments(struct lone_sender *sender, size_t path_mtu)
{
    int fd = sender->link.fd;
    if (is_ipv4(sender)) {
        socket_set(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    } else {
        socket_set(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DONT);
        socket_set(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 0);
        socket_set(fd, IPPROTO_IPV6, IPV6_MTU, (int)path_mtu);
    }
}

/* The first control message of the next datagram or error, if it has one. */
static const struct cmsghdr *receive_control(int fd, int flags, union control_room *room)
{
    struct msghdr header = { .msg_control = room, .msg_controllen = sizeof *room };
    return recvmsg(fd, &header, flags) >= 0 ? CMSG_FIRSTHDR(&header) : NULL;
}

/* FATE_VANISHED if no error concerns a datagram of this size. */
static enum fate take_errors(struct lone_sender *sender, size_t size, struct problem *problem)
{
    enum fate fate = FATE_VANISHED;
    union control_room room;
    for (const struct cmsghdr *each;
         (each = receive_control(sender->link.fd, MSG_ERRQUEUE, &room));) {
        struct sock_extended_err error;
        memcpy(&error, CMSG_DATA(each), sizeof error);
        if (error.ee_errno != EMSGSIZE && error.ee_errno != ENOBUFS) {
            problem_set(problem, PROBLEM_BROKEN, "cannot reach %s over UDP: %s",
                        ADDRESS_TEXT(&sender->link.peer), strerror((int)error.ee_errno));
            return FATE_PROBLEM;
        }
        if (error.ee_errno == EMSGSIZE && size + lone_overhead(sender) > error.ee_info) {
            sender->limit = error.ee_info - MIN(lone_overhead(sender), error.ee_info);
            fate = error.ee_origin == SO_EE_ORIGIN_LOCAL ? FATE_TOO_LARGE_HERE : FATE_REFUSED;
        }
    }
    return fate;
}

/* Each size has its own bytes, so that a late echo of another size is not taken for a cut one. */
static const char *payload_of(const struct lone_sender *sender, size_t size)
{
    return pattern_at(&sender->link.target->pattern, size);
}

bool lone_is_stale(const struct lone_sender *sender, const char *bytes, size_t size)
{
    return size > 0 && memcmp(bytes, payload_of(sender, size), size) == 0;
}

static enum fate take_echo(struct lone_sender *sender, size_t size, struct problem *problem)
{
    char *bytes = sender->waiter->buffer;
    bool was_fragmented = sender->has_reports &&
                          receive_control(sender->link.fd, MSG_PEEK, &(union control_room){ 0 });
    ssize_t result = link_read(&sender->link, bytes, PATTERN_SPAN, problem);
    if (result < 0)
        return result == LINK_AGAIN ? FATE_VANISHED : FATE_PROBLEM;
    size_t got = (size_t)result;
    if (got != size && lone_is_stale(sender, bytes, got))
        return FATE_VANISHED;
    if (mismatch_check_datagram(
            &(struct comparison){ 0, payload_of(sender, size), size, bytes, got }, problem))
        return was_fragmented ? FATE_FRAGMENTED : FATE_ECHOED;
    sender->limit = got;
    return got < size && problem->offset == got ? FATE_CUT : FATE_PROBLEM;
}

static enum fate await_fate(struct lone_sender *sender, size_t size, nanos span,
                            struct problem *problem)
{
    struct waiter *waiter = sender->waiter;
    enum fate fate = FATE_VANISHED;
    for (nanos until = waiter_now(waiter) + span;
         fate == FATE_VANISHED && waiter_now(waiter) < until;) {
        if (!waiter_poll(waiter, &(struct pollfd){ sender->link.fd, POLLIN, 0 }, 1, until, problem))
            return FATE_PROBLEM;
        fate = take_errors(sender, size, problem);
        if (fate == FATE_VANISHED)
            fate = take_echo(sender, size, problem);
    }
    return fate;
}

enum fate lone_send(struct lone_sender *sender, size_t size, int tries, struct problem *problem)
{
    enum fate fate = FATE_VANISHED;
    for (int i = 0; i < tries && fate == FATE_VANISHED; i++) {
        /* With IP_RECVERR, a link that drops the datagram at once fails the write. */
        if (link_write(&sender->link, payload_of(sender, size), size, problem) == LINK_ENDED &&
            problem->cause != ENOBUFS)
            return FATE_PROBLEM;
        fate = await_fate(sender, size, sender->try_timeout, problem);
    }
    return fate;
}

enum fate lone_send_and_wait(struct lone_sender *sender, size_t size, int tries,
                             struct problem *problem)
{
    nanos timeout = sender->waiter->run->options->timeout;
    nanos began_at = waiter_now(sender->waiter);
    enum fate fate = lone_send(sender, size, tries, problem);
    if (fate != FATE_VANISHED)
        return fate;
    fate = await_fate(sender, size, timeout, problem);
    /* The link is slow, and quick retries would only fill its queue. */
    if (fate != FATE_VANISHED)
        sender->try_timeout = MIN(timeout, waiter_now(sender->waiter) - began_at);
    return fate;
}

bool lone_open(struct lone_sender *sender, struct waiter *waiter, struct problem *problem)
{
    const struct probe_options *options = waiter->run->options;
    *sender =
        (struct lone_sender){ .waiter = waiter, .try_timeout = options->timeout / FIRST_TRIES };
    if (!waiter_open(waiter, &sender->link, 0, problem))
        return false;
    nanos began_at = waiter_now(waiter);
    enum fate fate = lone_send(sender, FIRST_SIZE, FIRST_TRIES, problem);
    if (fate == FATE_VANISHED) {
        problem_set(problem, PROBLEM_SILENCE, "no echo came from %s within %g s",
                    ADDRESS_TEXT(&sender->link.peer), clock_seconds(options->timeout));
        problem->hint = options->dtls ? NULL : "if the server speaks DTLS, add --dtls";
    }
    if (fate != FATE_ECHOED)
        return false;
    waiter->run->target->has_echoed = true;
    sender->try_timeout =
        MIN(options->timeout, 200 * MILLISECOND + 3 * (waiter_now(waiter) - began_at));
    return true;
}
