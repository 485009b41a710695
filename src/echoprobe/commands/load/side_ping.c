#include "echoprobe/commands/load/side_ping.h"

#include "echoprobe/engine/session.h"

#include <stdlib.h>
#include <sys/param.h>

/* Few enough that TCP's first congestion window covers a queue of half a second. */
#define INTERVAL (50 * MILLISECOND)
#define IDLE_TIME SECOND

enum { MESSAGE_SIZE = 64 };

struct side_ping {
    struct session session;
    struct run *run;
    struct event timer;
    nanos idle_until; /* 0 until it is open */

    /* A reactor of its own on the main thread's base, so that it counts for none of the load. */
    struct reactor reactor;
    struct probe_options options;
    struct evidence evidence;
};

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct side_ping *ping = context;
    nanos now = reactor_now(&ping->reactor);
    if (ping->session.state == SESSION_OPEN)
        session_send(&ping->session, now, now);
}

static void on_open(struct session *session)
{
    struct side_ping *ping = (struct side_ping *)session;
    const struct timeval interval = clock_timeval(INTERVAL);
    ping->idle_until = reactor_now(&ping->reactor) + IDLE_TIME;
    if (evtimer_add(&ping->timer, &interval) < 0)
        reactor_fail_itself(ping->run->reactor);
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct side_ping *ping = (struct side_ping *)session;
    struct evidence *evidence = &ping->run->evidence;
    nanos load_began_at = ping->run->met_at[MEETING_START];
    bool is_idle = result->due < ping->idle_until - INTERVAL / 2;
    bool is_loaded = load_began_at && result->due + ping->reactor.clock.paused >= load_began_at;
    reactor_plot(&ping->reactor, SERIES_BESIDE, result);
    /* While the load's connections open, the path is neither idle nor loaded. */
    if (result->outcome == MESSAGE_REPEATED || !result->due || (!is_idle && !is_loaded))
        return;
    struct ping_findings *findings = is_idle ? &evidence->idle_ping : &evidence->loaded_ping;
    findings->messages.tried += result->outcome != MESSAGE_LATE;
    if (result->outcome == MESSAGE_OVERDUE)
        findings->messages.failed++;
    else
        histogram_add(&findings->latency, result->now - result->due);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    const struct side_ping *ping = (struct side_ping *)session;
    struct problem named = *problem;
    *named.text = '\0';
    problem_append(&named, "the ping to port %ld failed: %s", ping->options.ping, problem->text);
    reactor_fail(ping->run->reactor, &named);
}

/* The load waits for a first echo too, so that a wrong port is found before it. */
static nanos await_idle_time(void *context)
{
    struct side_ping *ping = context;
    const struct failure_count *pings = &ping->run->evidence.idle_ping.messages;
    bool is_over = pings->tried > 0 && reactor_now(&ping->reactor) >= ping->idle_until;
    if (is_over && !ping->evidence.has_echo) {
        struct problem problem;
        problem_set(&problem, PROBLEM_SILENCE, "no echo came; --ping needs an echo port");
        on_failure(&ping->session, &problem);
    }
    return is_over || run_must_stop(ping->run) ? DONE : NEVER;
}

struct side_ping *side_ping_start(struct run *run)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure, NULL };
    struct side_ping *ping = reactor_allocate(run->reactor, 1, sizeof *ping);
    if (!ping)
        return NULL;
    ping->run = run;
    ping->options = *run->options;
    ping->options.size = MESSAGE_SIZE;
    ping->evidence.timeline = run->evidence.timeline;
    ping->reactor.run = run;
    ping->reactor.options = &ping->options;
    ping->reactor.evidence = &ping->evidence;
    ping->reactor.base = run->reactor->base;
    event_assign(&ping->timer, ping->reactor.base, -1, EV_PERSIST, on_timer, ping);
    session_open(&ping->session, &ping->reactor, &handlers,
                 (struct link_request){ .port = (uint16_t)run->options->ping });
    reactor_run(run->reactor, await_idle_time, ping);
    run->began_at = clock_now();
    return ping;
}

static nanos await_echoes(void *context)
{
    struct side_ping *ping = context;
    /* Or the clock would take the wait for a pause. */
    reactor_now(&ping->reactor);
    return ping->session.pending.awaited == 0 || ping->run->has_failed ? DONE : NEVER;
}

void side_ping_finish(struct side_ping *ping)
{
    struct evidence *evidence = &ping->run->evidence;
    nanos paused = evidence->paused;
    event_del(&ping->timer);
    if (evidence->timeline)
        evidence->timeline->load_ended_at = clock_now();
    reactor_run(ping->run->reactor, await_echoes, ping);
    session_close(&ping->session, false);
    evidence->paused = MAX(evidence->paused, paused);
    evidence->longest_unanswered =
        MAX(evidence->longest_unanswered, ping->evidence.longest_unanswered);
    evidence->slowest_echo = MAX(evidence->slowest_echo, ping->evidence.slowest_echo);
    ping->evidence.timeline = NULL;
    evidence_clear(&ping->evidence);
    free(ping);
}
