#include "echoprobe/engine/size_trial.h"

#include "echoprobe/net/mismatch.h"
#include "lib/base/socket.h"
#include "lib/tls/session.h"

#include <string.h>
#include <sys/param.h>

enum { IPV4_HEADERS = 20 + 8, IPV6_HEADERS = 40 + 8, FIRST_SIZE = 64, FIRST_TRIES = 5 };

static bool is_ipv4(const struct size_trial *trial)
{
    return address_is_ipv4(&trial->session.link.peer);
}

size_t size_trial_packet_size(const struct size_trial *trial)
{
    return (is_ipv4(trial) ? IPV4_HEADERS : IPV6_HEADERS) + trial->session.link.wire.last_sent_size;
}

size_t size_trial_payload_max(const struct size_trial *trial)
{
    return trial->session.link.tls ? TLS_RECORD_SIZE : DATAGRAM_MAX;
}

void size_trial_forbid_fragments(struct size_trial *trial)
{
    struct wire *wire = &trial->session.link.wire;
    wire->sees_fragments = true;
    if (is_ipv4(trial)) {
        socket_set(wire->fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
        socket_set(wire->fd, IPPROTO_IP, IP_RECVFRAGSIZE, 1);
    } else {
        socket_set(wire->fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
        socket_set(wire->fd, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
        socket_set(wire->fd, IPPROTO_IPV6, IPV6_RECVFRAGSIZE, 1);
    }
}

/* IPv4 routers fragment by themselves. In IPv6 only the sender does. */
void size_trial_allow_fragments(struct size_trial *trial, size_t path_mtu)
{
    int fd = trial->session.link.wire.fd;
    if (is_ipv4(trial)) {
        socket_set(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    } else {
        socket_set(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DONT);
        socket_set(fd, IPPROTO_IPV6, IPV6_DONTFRAG, 0);
        socket_set(fd, IPPROTO_IPV6, IPV6_MTU, (int)path_mtu);
    }
}

/* Each size has its own bytes, so that a late echo of another size is not taken for a cut one. */
static const char *payload_of(const struct size_trial *trial, size_t size)
{
    return pattern_at(&trial->session.reactor->run->target->pattern, size);
}

bool size_trial_is_stale(const struct size_trial *trial, const char *bytes, size_t size)
{
    return size > 0 && memcmp(bytes, payload_of(trial, size), size) == 0;
}

/* TRIAL_VANISHED if no error concerns a datagram of this size. */
static enum trial_result take_error(struct size_trial *trial, size_t size)
{
    const struct wire *wire = &trial->session.link.wire;
    size_t packet_size = size_trial_packet_size(trial);
    if (!wire->sees_fragments || wire->reported_mtu == 0 || packet_size <= wire->reported_mtu)
        return TRIAL_VANISHED;
    trial->limit = size - MIN(packet_size - wire->reported_mtu, size);
    return wire->is_own_mtu ? TRIAL_TOO_LARGE_HERE : TRIAL_REFUSED;
}

static enum trial_result take_answer(struct size_trial *trial, size_t size, struct problem *problem)
{
    struct reactor *reactor = trial->session.reactor;
    ssize_t result = link_read(&trial->session.link, reactor->buffer, PATTERN_SPAN, problem);
    if (result < 0)
        return result == LINK_AGAIN ? take_error(trial, size) : TRIAL_PROBLEM;
    size_t got = (size_t)result;
    if (got != size && size_trial_is_stale(trial, reactor->buffer, got))
        return TRIAL_VANISHED;
    if (mismatch_check_datagram(&(struct comparison){ 0, payload_of(trial, size), size,
                                                      reactor->buffer, got, reactor->options },
                                problem))
        return trial->session.link.wire.was_fragmented ? TRIAL_FRAGMENTED : TRIAL_ECHOED;
    trial->limit = got;
    return got < size && problem->offset == got ? TRIAL_CUT : TRIAL_PROBLEM;
}

static enum trial_result await_result(struct size_trial *trial, size_t size, nanos span,
                                      struct problem *problem)
{
    struct reactor *reactor = trial->session.reactor;
    enum trial_result result = take_error(trial, size);
    for (nanos until = reactor_now(reactor) + span;
         result == TRIAL_VANISHED && reactor_now(reactor) < until;) {
        if (!blocking_wait(reactor, &(struct awaited_socket){ &trial->session, EV_READ, 0 }, 1,
                           until, problem))
            return TRIAL_PROBLEM;
        result = take_answer(trial, size, problem);
    }
    return result;
}

enum trial_result size_trial_send(struct size_trial *trial, size_t size, int tries,
                                  struct problem *problem)
{
    struct link *link = &trial->session.link;
    enum trial_result result = TRIAL_VANISHED;
    link->wire.reported_mtu = 0;
    for (int i = 0; i < tries && result == TRIAL_VANISHED; i++) {
        if (link_write(link, payload_of(trial, size), size, problem) == LINK_ENDED)
            return TRIAL_PROBLEM;
        result = await_result(trial, size, trial->try_timeout, problem);
    }
    return result;
}

enum trial_result size_trial_send_and_wait(struct size_trial *trial, size_t size, int tries,
                                           struct problem *problem)
{
    struct reactor *reactor = trial->session.reactor;
    nanos timeout = reactor->options->timeout;
    nanos began_at = reactor_now(reactor);
    enum trial_result result = size_trial_send(trial, size, tries, problem);
    if (result != TRIAL_VANISHED)
        return result;
    result = await_result(trial, size, timeout, problem);
    /* The link is slow, and quick retries would only fill its queue. */
    if (result != TRIAL_VANISHED)
        trial->try_timeout = MIN(timeout, reactor_now(reactor) - began_at);
    return result;
}

bool size_trial_open(struct size_trial *trial, struct reactor *reactor, struct problem *problem)
{
    nanos timeout = reactor->options->timeout;
    *trial = (struct size_trial){ .try_timeout = timeout / FIRST_TRIES };
    if (!blocking_open(reactor, &trial->session, (struct link_request){ 0 }, problem))
        return false;
    nanos began_at = reactor_now(reactor);
    enum trial_result result = size_trial_send(trial, FIRST_SIZE, FIRST_TRIES, problem);
    if (result == TRIAL_VANISHED)
        problem_set(problem, PROBLEM_SILENCE, "no echo came from %s within %g s",
                    ADDRESS_TEXT(&trial->session.link.peer), clock_seconds(timeout));
    if (result != TRIAL_ECHOED)
        return false;
    reactor->evidence->has_echo = true;
    trial->try_timeout = MIN(timeout, 200 * MILLISECOND + 3 * (reactor_now(reactor) - began_at));
    return true;
}
