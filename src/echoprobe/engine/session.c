#include "echoprobe/engine/session.h"

#include "echoprobe/net/opening.h"
#include "lib/base/socket.h"

#include <inttypes.h>
#include <sys/param.h>

static const struct probe_options *options_of(const struct session *session)
{
    return session->reactor->options;
}

static void note_unanswered(struct session *session)
{
    struct evidence *evidence = session->reactor->evidence;
    const struct pending_message *oldest = pending_oldest(&session->pending);
    evidence->unanswered += session->pending.awaited;
    if (!oldest && session->state != SESSION_OPENING)
        return;
    /* The path is not silent while part of an echo, or a later datagram, is still coming. */
    nanos since = oldest ? MAX(oldest->sent_at, session->last_heard_at) : session->link.began_at;
    evidence->longest_unanswered =
        MAX(evidence->longest_unanswered, reactor_now(session->reactor) - since);
}

/* To ask costs a system call, which shows in the rate of new connections. A single segment is sent
 * again only after 200 ms. */
static bool may_have_retransmitted(struct session *session)
{
    enum { ONE_SEGMENT = 512 };
    const struct link *link = &session->link;
    return session->state == SESSION_OPEN && !link->wire.is_datagram &&
           (link->tls || session->sent > ONE_SEGMENT || session->pending.count > 1 ||
            reactor_now(session->reactor) - link->began_at > AWAKE_TICK);
}

void session_close(struct session *session, bool with_reset)
{
    if (session->state == SESSION_CLOSED)
        return;
    struct evidence *evidence = session->reactor->evidence;
    if (*session->reactor->run->is_interrupted && !session->has_failed)
        note_unanswered(session);
    const struct wire_drops drops = wire_count_drops(&session->link.wire);
    evidence->drops.overflowed += drops.overflowed;
    evidence->drops.discarded += drops.discarded;
    if (may_have_retransmitted(session))
        evidence->retransmits += socket_tcp_facts(session->link.wire.fd).retransmits;
    event_del(&session->event);
    event_del(&session->timer);
    link_close(&session->link, with_reset);
    pending_clear(&session->pending);
    session->state = SESSION_CLOSED;
}

static void fail_session(struct session *session, struct problem *problem)
{
    if (session->state == SESSION_CLOSED)
        return;
    if (!problem_is_in_opening(problem) && !problem->has_offset &&
        !uses_datagrams(options_of(session))) {
        problem_append(problem, " at offset %" PRIu64 ", of %" PRIu64 " bytes sent",
                       session->received, session->sent);
        problem_set_offset(problem, session->received);
    }
    session->has_failed = true;
    if (problem->is_own)
        reactor_fail(session->reactor, problem);
    session->handlers->on_failure(session, problem);
    session_close(session, true);
}

static bool fail_for_errno(struct session *session)
{
    struct problem problem;
    problem_set_own(&problem);
    fail_session(session, &problem);
    return false;
}

static void on_socket(evutil_socket_t fd, short what, void *context);

static bool watch(struct session *session, short what)
{
    event_del(&session->event);
    event_assign(&session->event, session->reactor->base, session->link.wire.fd, what, on_socket,
                 session);
    return event_add(&session->event, NULL) == 0 || fail_for_errno(session);
}

static bool set_timer(struct session *session, nanos when)
{
    const struct timeval span = clock_timeval(when - reactor_now(session->reactor));
    return evtimer_add(&session->timer, &span) == 0 || fail_for_errno(session);
}

static void follow_opening(struct session *session, enum link_need need, struct problem *problem)
{
    if (need == LINK_FAILED) {
        fail_session(session, problem);
    } else if (need != LINK_READY) {
        if (set_timer(session, opening_wake_at(&session->link)))
            watch(session, need == LINK_NEEDS_READ ? EV_READ : EV_WRITE);
    } else {
        event_del(&session->timer);
        session->state = SESSION_OPEN;
        if (session->link.request.target == session->reactor->run->target)
            evidence_count_opening(session->reactor->evidence, &session->link);
        /* Try a read before adding the socket to epoll: a connection for one quick echo never needs
         * that. */
        event_active(&session->event, EV_READ, 0);
        session->handlers->on_open(session);
    }
}

void session_write(struct session *session)
{
    bool was_blocked = session->is_blocked;
    struct problem problem;
    if (session->exchange->write(session, &problem)) {
        if (session->is_blocked != was_blocked)
            watch(session, EV_READ | EV_PERSIST | (session->is_blocked ? EV_WRITE : 0));
    } else if (problem.kind == PROBLEM_RESET) {
        /* Let the read report the reset, since what the server sent before it may say why. */
        event_active(&session->event, EV_READ, 0);
    } else {
        fail_session(session, &problem);
    }
}

bool session_read(struct session *session, char *buffer, size_t capacity)
{
    struct problem problem;
    do {
        ssize_t size = link_read(&session->link, buffer, capacity, &problem);
        if (size == LINK_AGAIN)
            return false;
        if (size >= 0)
            session->last_heard_at = reactor_now(session->reactor);
        if (size == LINK_ENDED ||
            !session->exchange->compare(session, buffer, (size_t)size, &problem)) {
            fail_session(session, &problem);
            return false;
        }
    } while (link_has_buffered(&session->link));
    return true;
}

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    turn_note_work(&session->reactor->turn);
    if (session->state == SESSION_OPENING) {
        struct problem problem;
        follow_opening(session, opening_continue(&session->link, &problem), &problem);
        return;
    }
    if (what & EV_READ && session->handlers->on_readable)
        session->handlers->on_readable(session);
    else if (what & EV_READ)
        session_read(session, session->reactor->buffer, PATTERN_SPAN);
    if (what & EV_WRITE && session->state == SESSION_OPEN)
        session_write(session);
    if (session->state == SESSION_OPEN && !(event_get_events(&session->event) & EV_PERSIST))
        watch(session, EV_READ | EV_PERSIST);
}

static bool report(struct session *session, struct message_result result)
{
    session->handlers->on_result(session, &result);
    return session->state == SESSION_OPEN;
}

bool session_note_return(struct session *session, uint64_t number, nanos now)
{
    struct evidence *evidence = session->reactor->evidence;
    evidence->has_echo = true;
    struct pending_message message = { 0 };
    enum arrival arrival = pending_note_arrival(&session->pending, number, &message);
    struct message_result result = { MESSAGE_LATE, number, message.due, now, false };
    if (arrival == ARRIVAL_REPEATED) {
        result.outcome = MESSAGE_REPEATED;
        return report(session, result);
    }
    if (message.due)
        evidence->slowest_echo = MAX(evidence->slowest_echo, now - message.due);
    result.is_reordered = number < session->after_highest_returned;
    if (!result.is_reordered)
        session->after_highest_returned = number + 1;
    if (arrival != ARRIVAL_AWAITED)
        return report(session, result);
    if (now - message.sent_at <= options_of(session)->timeout) {
        result.outcome = MESSAGE_RETURNED;
        return report(session, result);
    }
    /* It has returned after the time-out, but before the timer fired. */
    return report(session,
                  (struct message_result){ MESSAGE_OVERDUE, number, message.due, now, false }) &&
           report(session, result);
}

/* The timer is not moved for each echo. When it fires, it finds out what is overdue by then. */
static void expire_overdue(struct session *session)
{
    enum { READS_MAX = 1024 };
    /* An echo that waits in our own socket is not the path's loss. */
    for (int i = 0; i < READS_MAX && session_read(session, session->reactor->buffer, PATTERN_SPAN);
         i++)
        continue;
    nanos now = reactor_now(session->reactor);
    nanos timeout = options_of(session)->timeout;
    for (const struct pending_message *oldest; (oldest = pending_oldest(&session->pending));) {
        if (now < oldest->sent_at + timeout) {
            set_timer(session, oldest->sent_at + timeout);
            return;
        }
        const struct message_result result = { MESSAGE_OVERDUE, oldest->number, oldest->due, now,
                                               false };
        pending_expire_oldest(&session->pending);
        if (!report(session, result))
            return;
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    if (session->state == SESSION_OPEN) {
        expire_overdue(session);
        return;
    }
    struct problem problem;
    event_del(&session->event);
    follow_opening(session, opening_on_timer(&session->link, &problem), &problem);
}

void session_open(struct session *session, struct reactor *reactor,
                  const struct session_handlers *handlers, struct link_request request)
{
    enum { ORIGIN_STRIDE = 7919 };
    struct run *run = reactor->run;
    request.target = request.target ? request.target : run->target;
    request.port = request.port ? request.port : run->target->port;
    *session = (struct session){
        .reactor = reactor,
        .handlers = handlers,
        .exchange = uses_datagrams(run->options) ? &datagram_exchange : &stream_exchange,
        .state = SESSION_OPENING,
        .link = { .request = request, .clock = &reactor->clock },
        .origin = run->connections_made++ * ORIGIN_STRIDE,
    };
    evtimer_assign(&session->timer, reactor->base, on_timer, session);
    event_assign(&session->event, reactor->base, -1, 0, on_socket, session);
    struct problem problem;
    follow_opening(session, opening_begin(&session->link, &problem), &problem);
}

void session_ask_again(struct session *session)
{
    struct problem problem;
    session->state = SESSION_OPENING;
    follow_opening(session, opening_ask_again(&session->link, &problem), &problem);
}

bool session_add_message(struct session *session, nanos due, nanos sent_at)
{
    if (!pending_add(&session->pending, due, sent_at))
        return fail_for_errno(session);
    /* The timer runs for as long as any message is awaited. */
    return (session->pending.awaited > 1 || evtimer_pending(&session->timer, NULL) ||
            set_timer(session, sent_at + options_of(session)->timeout)) &&
           !session->is_blocked;
}

void session_send(struct session *session, nanos due, nanos sent_at)
{
    if (session_add_message(session, due, sent_at))
        session_write(session);
}
