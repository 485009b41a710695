#include "echoprobe/engine/blocking.h"

#include "echoprobe/net/surprise.h"

#include <sys/param.h>

static bool may_go_on(const struct reactor *reactor, struct problem *problem)
{
    if (reactor->run->has_failed)
        *problem = reactor->evidence->failure;
    else if (*reactor->run->is_interrupted)
        problem_set(problem, PROBLEM_UNCLEAR, "interrupted before it had an answer");
    return !run_must_stop(reactor->run);
}

static void on_open(struct session *session)
{
    event_del(&session->event);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    *(struct problem *)session->reactor->context = *problem;
}

static nanos await_opening(void *context)
{
    const struct session *session = context;
    return session->state == SESSION_OPENING && !run_must_stop(session->reactor->run) ? NEVER
                                                                                      : DONE;
}

bool blocking_open(struct reactor *reactor, struct session *session, struct link_request request,
                   struct problem *problem)
{
    static const struct session_handlers handlers = { on_open, NULL, on_failure, NULL };
    reactor->context = problem;
    session_open(session, reactor, &handlers, request);
    reactor_run(reactor, await_opening, session);
    return may_go_on(reactor, problem) && session->state == SESSION_OPEN;
}

struct wait {
    struct reactor *reactor;
    const struct awaited_socket *sockets;
    size_t count;
    nanos until;
    bool has_looked;
};

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    ((struct awaited_socket *)context)->ready = what;
}

static nanos await_sockets(void *context)
{
    struct wait *wait = context;
    bool is_over = run_must_stop(wait->reactor->run) ||
                   (wait->has_looked && reactor_now(wait->reactor) >= wait->until);
    for (size_t i = 0; i < wait->count; i++)
        is_over |= wait->sockets[i].ready != 0;
    wait->has_looked = true;
    return is_over ? DONE : wait->until;
}

bool blocking_wait(struct reactor *reactor, struct awaited_socket *sockets, size_t count,
                   nanos until, struct problem *problem)
{
    for (struct awaited_socket *each = sockets; each < sockets + count; each++) {
        struct event *event = &each->session->event;
        event_assign(event, reactor->base, each->session->link.wire.fd, each->wanted, on_ready,
                     each);
        if (each->wanted && event_add(event, NULL) < 0)
            reactor_fail_itself(reactor);
    }
    reactor_run(reactor, await_sockets, &(struct wait){ reactor, sockets, count, until, false });
    for (size_t i = 0; i < count; i++)
        event_del(&sockets[i].session->event);
    return may_go_on(reactor, problem);
}

ssize_t blocking_read(struct session *session, nanos until, struct problem *problem)
{
    struct reactor *reactor = session->reactor;
    for (;;) {
        bool is_last_look = reactor_now(reactor) >= until;
        ssize_t size = link_read(&session->link, reactor->buffer, sizeof reactor->buffer, problem);
        if (size != LINK_AGAIN || is_last_look)
            return size;
        if (!blocking_wait(reactor, &(struct awaited_socket){ session, EV_READ, 0 }, 1, until,
                           problem))
            return LINK_ENDED;
    }
}

/* A TLS server and a proxy without a backend both hang up with no word, so only a trial tells. */
const char *blocking_look_for_encryption(struct reactor *reactor, uint16_t port)
{
    struct run *run = reactor->run;
    if (uses_encryption(run->options) || *run->is_interrupted || run->evidence.greetings)
        return NULL;
    struct probe_options options = *run->options;
    options.transport = uses_datagrams(&options) ? TRANSPORT_DTLS : TRANSPORT_TLS;
    options.insecure = true;
    options.greeting = false;
    options.timeout = MIN(options.timeout, SECOND);
    struct target *target = target_new(&options, &(struct error){ 0 });
    if (!target)
        return NULL;
    target->addresses = run->target->addresses;
    target->preferred = run->target->preferred;
    run->has_failed = false;
    struct session session;
    struct problem problem = { 0 };
    bool is_encrypted =
        blocking_open(reactor, &session, (struct link_request){ .target = target, .port = port },
                      &problem) ||
        problem.has_heard_tls;
    session_close(&session, false);
    target_free(target);
    if (!is_encrypted)
        return NULL;
    return uses_datagrams(&options) ? SURPRISE_DTLS : SURPRISE_TLS;
}
