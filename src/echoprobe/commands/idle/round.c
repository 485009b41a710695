#include "echoprobe/commands/idle/round.h"

#include <string.h>
#include <sys/param.h>

enum { CONTROL_ECHOES = 4, FIRST_RETRIES = 2, LATER_RETRIES = 5 };

/* Linux's connection tracking gives a UDP flow its longer time-out once it has talked for 2 s. */
#define DATAGRAM_WARM_UP (2250 * MILLISECOND)
#define LONGEST_PAUSE (250 * MILLISECOND)

/* Silences go by the real clock, since the path's timers run on while echoprobe is paused. */

static bool asks_who(const struct probe_options *options)
{
    return options->transport == TRANSPORT_UDP && options->greeting;
}

static void send_message(struct idle_trial *trial)
{
    nanos now = reactor_now(trial->session.reactor);
    session_send(&trial->session, now, now);
}

static void fail_trial(struct idle_trial *trial, const char *ending)
{
    struct idle_round *round = trial->session.reactor->context;
    if (trial->state == IDLE_SILENT && !trial->is_control)
        trial->silence = clock_now() - trial->quiet_since;
    trial->state = IDLE_FAILED;
    trial->ending = ending;
    round->shortest_failure = MIN(round->shortest_failure, trial->silence);
    session_close(&trial->session, true);
}

static void pass_trial(struct idle_trial *trial)
{
    trial->state = IDLE_PASSED;
    session_close(&trial->session, false);
}

static void on_open(struct session *session)
{
    struct idle_trial *trial = (struct idle_trial *)session;
    const char *greeting = session->link.greeting ? session->link.greeting : "";
    if (trial->state == IDLE_WARMING_UP) {
        snprintf(trial->greeting, sizeof trial->greeting, "%s", greeting);
        send_message(trial);
    } else if (strcmp(trial->greeting, greeting) == 0) {
        pass_trial(trial);
    } else {
        fail_trial(trial, "remapped");
    }
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct idle_trial *trial = (struct idle_trial *)session;
    if (trial->state < IDLE_SILENT || problem->kind == PROBLEM_WRONG_BYTE)
        reactor_fail(session->reactor, problem);
    fail_trial(trial,
               problem_name(problem->kind == PROBLEM_GREETING ? PROBLEM_SILENCE : problem->kind));
}

static void on_echo(struct idle_round *round, struct idle_trial *trial)
{
    if (round->event)
        report_event(round->run->report, "round", NULL, round->event);
    round->event = NULL;
    trial->retries = 0;
    trial->quiet_since = clock_now();
    if (!trial->warm_at)
        trial->warm_at =
            trial->quiet_since + (uses_datagrams(round->run->options) ? DATAGRAM_WARM_UP : 0);
    if (trial->quiet_since < trial->warm_at)
        trial->state = IDLE_PAUSING;
    else if (trial->echoes++ == (trial->is_control ? CONTROL_ECHOES : 1))
        pass_trial(trial);
    else
        trial->state = IDLE_SILENT;
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct idle_round *round = session->reactor->context;
    struct idle_trial *trial = (struct idle_trial *)session;
    if (result->outcome == MESSAGE_RETURNED)
        on_echo(round, trial);
    if (result->outcome != MESSAGE_OVERDUE)
        return;
    bool may_retry = uses_datagrams(round->run->options) &&
                     (trial->state == IDLE_WARMING_UP || trial->is_control);
    if (may_retry && trial->retries++ < (trial->warm_at ? LATER_RETRIES : FIRST_RETRIES)) {
        round->has_seen_loss = true;
        send_message(trial);
        return;
    }
    struct problem problem;
    problem_set(&problem, PROBLEM_SILENCE, "an echo timed out, before any silence");
    on_failure(session, &problem);
}

static bool is_quiet(const struct idle_trial *trial)
{
    return trial->state == IDLE_PAUSING || trial->state == IDLE_SILENT;
}

static nanos end_of_silence(const struct idle_trial *trial)
{
    if (trial->state == IDLE_PAUSING)
        return trial->quiet_since + MIN(trial->silence / 2, LONGEST_PAUSE);
    return trial->quiet_since + trial->silence / (trial->is_control ? CONTROL_ECHOES : 1);
}

static void break_silence(const struct idle_round *round, struct idle_trial *trial, nanos now)
{
    if (trial->state == IDLE_PAUSING) {
        trial->state = IDLE_WARMING_UP;
        send_message(trial);
        return;
    }
    /* After a pause of echoprobe, the silence that is tried is longer than was planned. */
    if (!trial->is_control && now - end_of_silence(trial) > AWAKE_GAP_MAX)
        trial->silence = now - trial->quiet_since;
    trial->state = IDLE_ASKING;
    if (asks_who(round->run->options) && !trial->is_control)
        session_ask_again(&trial->session);
    else
        send_message(trial);
}

static nanos advance(void *context)
{
    struct idle_round *round = context;
    nanos now = clock_now();
    nanos wait = NEVER;
    for (struct idle_trial *trial = round->trials; trial < round->trials + round->count; trial++) {
        if (trial->state >= IDLE_PASSED ||
            (!round->waits_for_all && trial->silence >= round->shortest_failure))
            continue;
        if (is_quiet(trial) && now >= end_of_silence(trial))
            break_silence(round, trial, now);
        wait = MIN(wait, is_quiet(trial) ? end_of_silence(trial) - now : AWAKE_TICK);
    }
    report_progress(round->run->report, "%.0f s of at most %.0f s in this round",
                    clock_seconds(now - round->began_at),
                    clock_seconds(round->trials[round->count - 1].silence));
    return wait == NEVER || run_must_stop(round->run) ? DONE
                                                      : reactor_now(round->run->reactor) + wait;
}

void idle_round_run(struct idle_round *round)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure, NULL };
    struct reactor *reactor = round->run->reactor;
    reactor->context = round;
    round->began_at = clock_now();
    round->shortest_failure = NEVER;
    for (long i = 0; i < round->count && !run_must_stop(round->run); i++)
        session_open(&round->trials[i].session, reactor, &handlers, (struct link_request){ 0 });
    reactor_run(reactor, advance, round);
    for (long i = 0; i < round->count; i++)
        session_close(&round->trials[i].session, false);
    json_decref(round->event);
}
