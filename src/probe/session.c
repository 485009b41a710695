#include "probe/session.h"

#include <errno.h>
#include <inttypes.h>

static const struct probe_options *options_of(const struct session *session)
{
    return session->home->target->options;
}

static const struct exchange *exchange_of(const struct session *session)
{
    return options_of(session)->udp ? &datagram_exchange : &stream_exchange;
}

void session_close(struct session *session, bool with_reset)
{
    if (session->state == SESSION_CLOSED)
        return;
    event_del(&session->event);
    event_del(&session->timer);
    link_close(&session->link, with_reset);
    flights_clear(&session->flights);
    session->state = SESSION_CLOSED;
}

static void end(struct session *session, const struct problem *problem)
{
    if (session->state == SESSION_CLOSED)
        return;
    const struct flights *flights = &session->flights;
    uint64_t unanswered = 0;
    for (uint64_t number = flights->oldest_awaited; number < flights->count; number++)
        unanswered += flights_find(flights, number)->state == FLIGHT_AWAITED;
    struct problem placed = *problem;
    bool lacks_place = !problem_is_in_opening(problem) && problem->kind != PROBLEM_WRONG_BYTE;
    if (lacks_place && !options_of(session)->udp) {
        problem_set(&placed, problem->kind,
                    "%.300s at offset %" PRIu64 ", of %" PRIu64 " bytes sent", problem->text,
                    session->received, session->sent);
        problem_place(&placed, session->received);
    }
    session_close(session, true);
    session->home->handlers->ended(session, &placed, unanswered);
}

static void end_for_errno(struct session *session)
{
    struct problem problem;
    problem_set(&problem, session->state == SESSION_OPEN ? PROBLEM_BROKEN : PROBLEM_CONNECT,
                "echoprobe itself failed: %m");
    end(session, &problem);
}

static void on_socket(evutil_socket_t fd, short what, void *context);

static bool watch(struct session *session, short what)
{
    event_del(&session->event);
    event_assign(&session->event, session->home->base, session->link.fd, what, on_socket, session);
    if (event_add(&session->event, NULL) == 0)
        return true;
    end_for_errno(session);
    return false;
}

static bool set_timer(struct session *session, nanos when)
{
    const struct timeval span = clock_timeval(when - clock_now());
    if (evtimer_add(&session->timer, &span) == 0)
        return true;
    end_for_errno(session);
    return false;
}

static void follow_opening(struct session *session, enum link_need need,
                           const struct problem *problem)
{
    if (need == LINK_FAILED) {
        end(session, problem);
    } else if (need != LINK_READY) {
        if (set_timer(session, session->link.began_at + options_of(session)->timeout))
            watch(session, need == LINK_NEEDS_READ ? EV_READ : EV_WRITE);
    } else {
        event_del(&session->timer);
        session->state = SESSION_OPEN;
        session->was_open = true;
        /* Reading comes before watching, which a connection for one quick echo then never needs. */
        event_active(&session->event, EV_READ, 0);
        session->home->handlers->opened(session);
    }
}

static void write_what_fits(struct session *session)
{
    bool was_blocked = session->is_blocked;
    struct problem problem;
    if (exchange_of(session)->write(session, &problem)) {
        if (session->is_blocked != was_blocked)
            watch(session, EV_READ | EV_PERSIST | (session->is_blocked ? EV_WRITE : 0));
    } else if (problem.kind == PROBLEM_RESET) {
        /* What the server sent before it hung up may say why, and reading will end too. */
        event_active(&session->event, EV_READ, 0);
    } else {
        end(session, &problem);
    }
}

static void read_what_came(struct session *session)
{
    char *buffer = session->home->buffer;
    struct problem problem;
    do {
        ssize_t size = link_read(&session->link, buffer, PATTERN_SPAN, &problem);
        if (size == LINK_AGAIN)
            return;
        if (size == LINK_ENDED ||
            !exchange_of(session)->judge(session, buffer, (size_t)size, &problem)) {
            end(session, &problem);
            return;
        }
    } while (link_has_buffered(&session->link));
}

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    session->home->callbacks++;
    if (session->state == SESSION_OPENING) {
        struct problem problem;
        follow_opening(session, link_continue(&session->link, &problem), &problem);
        return;
    }
    if (what & EV_READ)
        read_what_came(session);
    if (what & EV_WRITE && session->state == SESSION_OPEN)
        write_what_fits(session);
    if (session->state == SESSION_OPEN && !(event_get_events(&session->event) & EV_PERSIST))
        watch(session, EV_READ | EV_PERSIST);
}

static bool tell(struct session *session, const struct news *news)
{
    session->home->handlers->heard(session, news);
    return session->state == SESSION_OPEN;
}

bool session_note_return(struct session *session, uint64_t number, nanos now)
{
    const struct flight *flight = flights_find(&session->flights, number);
    struct news news = { OUTCOME_LATE, number, flight ? now - flight->due : -1, now };
    if (!flight)
        return tell(session, &news);
    bool was_awaited = flight->state == FLIGHT_AWAITED;
    bool is_in_time = was_awaited && news.time <= options_of(session)->timeout;
    if (is_in_time || flight->state == FLIGHT_RETURNED)
        news.outcome = is_in_time ? OUTCOME_RETURNED : OUTCOME_REPEATED;
    flights_settle(&session->flights, number, FLIGHT_RETURNED);
    /* It beat the timer, but not the time-out. */
    if (was_awaited && !is_in_time &&
        !tell(session, &(struct news){ OUTCOME_OVERDUE, number, news.time, now }))
        return false;
    return tell(session, &news);
}

/* The timer is not moved for each answer. When it fires, it finds out what is overdue by then. */
static void note_overdue(struct session *session)
{
    struct flights *flights = &session->flights;
    nanos now = clock_now();
    while (flights_are_awaited(flights)) {
        uint64_t number = flights->oldest_awaited;
        nanos due = flights_find(flights, number)->due;
        if (now < due + options_of(session)->timeout) {
            set_timer(session, due + options_of(session)->timeout);
            return;
        }
        flights_settle(flights, number, FLIGHT_OVERDUE);
        if (!tell(session, &(struct news){ OUTCOME_OVERDUE, number, now - due, now }))
            return;
    }
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct session *session = context;
    if (session->state == SESSION_OPEN) {
        note_overdue(session);
        return;
    }
    struct problem problem;
    event_del(&session->event);
    follow_opening(session, link_time_out(&session->link, &problem), &problem);
}

void session_open(struct session *session, struct session_home *home)
{
    enum { ORIGIN_STRIDE = 7919 };
    *session = (struct session){ .home = home,
                                 .state = SESSION_OPENING,
                                 .origin = home->target->connections_made++ * ORIGIN_STRIDE };
    evtimer_assign(&session->timer, home->base, on_timer, session);
    event_assign(&session->event, home->base, -1, 0, on_socket, session);
    struct problem problem;
    follow_opening(session, link_begin(&session->link, home->target, &problem), &problem);
}

void session_send(struct session *session, nanos due)
{
    if (!flights_add(&session->flights, due))
        end_for_errno(session);
    else if ((evtimer_pending(&session->timer, NULL) ||
              set_timer(session, due + options_of(session)->timeout)) &&
             !session->is_blocked)
        write_what_fits(session);
}
