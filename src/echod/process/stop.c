#include "echod/process/stop.h"

#include "echod/handover/leave.h"
#include "echod/process/events.h"
#include "echod/process/signals.h"
#include "echod/process/systemd.h"

#include <signal.h>
#include <sys/param.h>

/* A stuck thread must not keep the process from ending. */
#define ABORT_TIMEOUT SECOND
#define BACKSTOP_ALLOWANCE (3 * SECOND)
#define EXIT_ALLOWANCE (10 * SECOND)

/* The successor starts only after this process ends, and new clients wait meanwhile. */
#define HAND_OVER_TIMEOUT (900 * MILLISECOND)
/* The connections of a worker that misses this are lost, so it suits a worker short of CPU time. */
#define HAND_OVER_ABORT_TIMEOUT (5 * SECOND)
#define HAND_OVER_QUIET_PERIOD (200 * MILLISECOND)

struct plan {
    nanos delay;
    nanos quiet_period;
    nanos timeout;
    nanos abort_timeout;
    bool hands_over;
};

static struct plan make_plan(const struct daemon *daemon)
{
    const struct settings *settings = daemon->server.listener_set->settings;
    if (daemon->stop_signal == SIGUSR2 && systemd_is_listening())
        return (struct plan){ 0, MIN(settings->shutdown_quiet_period, HAND_OVER_QUIET_PERIOD),
                              HAND_OVER_TIMEOUT, HAND_OVER_ABORT_TIMEOUT, true };
    bool closes_early = settings->shutdown_quiet_period < settings->shutdown_timeout;
    return (struct plan){ daemon->stop_signal ? settings->shutdown_delay : 0,
                          closes_early ? settings->shutdown_quiet_period : NEVER,
                          settings->shutdown_timeout, ABORT_TIMEOUT, false };
}

static void announce(const struct daemon *daemon, const struct plan *plan)
{
    log_info("stopping", field_text("signal", signals_name(daemon->stop_signal)),
             field_number("connections", daemon->server.admission.open));
    systemd_notify_status(&daemon->server, daemon->reloads.has_last_failed, "STOPPING=1");
    systemd_notify("EXTEND_TIMEOUT_USEC=%lld",
                   (plan->delay + plan->timeout + EXIT_ALLOWANCE) / MICROSECOND);
}

/* False: time ran out, or a second signal came during a drain. */
static bool await_group(struct daemon *daemon, struct group *group, enum loop_phase phase,
                        nanos deadline)
{
    group_advance(group, phase);
    while (!group_has_ended(group))
        if ((daemon->is_hurried && phase == PHASE_DRAINING) || !events_wait(daemon, deadline))
            return false;
    return true;
}

static bool drain(struct daemon *daemon, const struct plan *plan)
{
    nanos deadline = clock_now() + plan->timeout;
    daemon->server.quiet_period = plan->quiet_period;
    daemon->server.is_handing_over = plan->hands_over;
    /* Bosses first, so that nothing reaches a worker after it has begun to drain. */
    if (!await_group(daemon, daemon->server.bosses, PHASE_DRAINING, deadline))
        return false;
    for (size_t i = 0; i < daemon->server.listener_set->entry_count && !plan->hands_over; i++)
        if (daemon->server.listener_set->entries[i].socket->protocol == PROTOCOL_TCP)
            listen_socket_close(daemon->server.listener_set->entries[i].socket);
    return await_group(daemon, daemon->server.workers, PHASE_DRAINING, deadline);
}

static bool cut_short(struct daemon *daemon, const struct plan *plan)
{
    nanos deadline = clock_now() + plan->abort_timeout;
    bool bosses_have_ended = await_group(daemon, daemon->server.bosses, PHASE_ABORTING, deadline);
    return await_group(daemon, daemon->server.workers, PHASE_ABORTING, deadline) &&
           bosses_have_ended;
}

/* Clients may have used up the descriptor limit. Freeing the bosses first releases enough
 * descriptors for the hand-over. */
static void hand_over(struct daemon *daemon)
{
    if (group_has_ended(daemon->server.bosses)) {
        group_free(daemon->server.bosses);
        daemon->server.bosses = NULL;
    }
    handover_leave(daemon->server.listener_set, &daemon->server);
}

bool stop_serving(struct daemon *daemon)
{
    const struct plan plan = make_plan(daemon);
    daemon->server.is_stopping = true;
    signals_set_backstop(plan.delay + plan.timeout + plan.abort_timeout + BACKSTOP_ALLOWANCE,
                         daemon->stop_signal);
    announce(daemon, &plan);

    nanos delay_end = clock_now() + plan.delay;
    while (!daemon->is_hurried && events_wait(daemon, delay_end))
        continue;

    bool has_drained = drain(daemon, &plan);
    if (!has_drained && !plan.hands_over)
        log_info("closing the remaining connections",
                 field_text("cause", daemon->is_hurried ? "signal" : "shutdown_timeout"),
                 field_number("connections", daemon->server.admission.open));
    bool has_ended = has_drained || cut_short(daemon, &plan);
    daemon->has_failed = server_has_failed(&daemon->server);
    if (plan.hands_over)
        hand_over(daemon);
    return has_ended;
}
