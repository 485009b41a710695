#include "echoprobe/engine/run.h"

#include <stdlib.h>
#include <sys/param.h>

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
    struct reactor *reactor = context;
    reactor->alarm_at = NEVER;
}

struct reactor *reactor_new(struct target *target, void *context, bool has_precise_timers,
                            struct problem *problem)
{
    struct reactor *reactor = calloc(1, sizeof *reactor);
    struct event_base *base = reactor ? polling_base_new(has_precise_timers) : NULL;
    if (!base) {
        problem_set_own(problem);
        free(reactor);
        return NULL;
    }
    reactor->target = target;
    reactor->context = context;
    reactor->base = base;
    reactor->alarm_at = NEVER;
    evtimer_assign(&reactor->alarm, base, on_alarm, reactor);
    return reactor;
}

void reactor_free(struct reactor *reactor)
{
    if (!reactor)
        return;
    event_del(&reactor->alarm);
    event_base_free(reactor->base);
    free(reactor);
}

bool reactor_turn(struct reactor *reactor, nanos wake_at, struct problem *problem)
{
    nanos now = reactor_now(reactor);
    if (reactor->turn.began_at)
        reactor->busy += MIN(reactor->clock.read_at - reactor->turn.began_at, AWAKE_GAP_MAX);
    reactor->turn.began_at = 0;

    wake_at = MIN(wake_at, now + AWAKE_TICK);
    if (wake_at < reactor->alarm_at) {
        const struct timeval span = clock_timeval(wake_at - now);
        reactor->alarm_at = wake_at;
        if (evtimer_add(&reactor->alarm, &span) < 0)
            return problem_set_own(problem);
    }
    return polling_turn(&reactor->polling, reactor->base, reactor->turn.work) ||
           problem_set_own(problem);
}
