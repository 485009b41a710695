#include "echoprobe/commands/idle/round.h"

#include <string.h>
#include <sys/param.h>

enum { CONTROL_ECHOES = 4, DATAGRAM_TRIES = 3 };

/* Silences go by the real clock, since the path's timers run on while echoprobe is paused. */

static bool asks_who(const struct probe_options *options)
{
    return options->udp && !options->dtls && options->greeting;
}

static void send_message(struct idle_trial *trial)
{
    nanos now = reactor_now(trial->session.reactor);
    session_send(&trial->session, now, now);
}

static void fail_trial(struct idle_trial *trial, const char *ending)
{
    struct idle_round *round = trial->session.reactor->context;
    if (trial->state == TRIAL_SILENT && !trial->is_control)
        trial->silence = clock_now() - trial->quiet_since;
    trial->state = TRIAL_FAILED;
    trial->ending = ending;
    round->shortest_failure = MIN(round->shortest_failure, trial->silence);
    session_close(&trial->session, true);
}

static void pass_trial(struct idle_trial *trial)
{
    trial->state = TRIAL_PASSED;
    session_close(&trial->session, false);
}

static void on_open(struct session *session)
{
    struct idle_trial *trial = (struct idle_trial *)session;
    const char *greeting = session->link.greeting ? session->link.greeting : "";
    if (trial->state == TRIAL_WARMING_UP) {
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
    struct idle_round *round = session->reactor->context;
    struct idle_trial *trial = (struct idle_trial *)session;
    if (trial->state == TRIAL_WARMING_UP || problem->kind == PROBLEM_WRONG_BYTE || problem->is_own)
        problem_keep(&round->run->problem, problem);
    fail_trial(trial,
               problem_name(problem->kind == PROBLEM_GREETING ? PROBLEM_SILENCE : problem->kind));
}

static void on_echo(struct idle_round *round, struct idle_trial *trial)
{
    if (round->event)
        report_event(round->run, "round", round->event);
    round->event = NULL;
    if (trial->echoes++ == (trial->is_control ? CONTROL_ECHOES : 1)) {
        pass_trial(trial);
    } else {
        trial->state = TRIAL_SILENT;
        trial->quiet_since = clock_now();
    }
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct idle_round *round = session->reactor->context;
    struct idle_trial *trial = (struct idle_trial *)session;
    if (result->outcome == OUTCOME_RETURNED)
        on_echo(round, trial);
    if (result->outcome != OUTCOME_OVERDUE)
        return;
    bool may_retry =
        round->run->options->udp && (trial->state == TRIAL_WARMING_UP || trial->is_control);
    if (may_retry && session->flights.count < (uint64_t)trial->echoes + DATAGRAM_TRIES) {
        round->has_seen_loss = true;
        send_message(trial);
        return;
    }
    struct problem problem;
    problem_set(&problem, PROBLEM_SILENCE, "the first echo timed out, before any silence");
    on_failure(session, &problem);
}

static nanos end_of_silence(const struct idle_trial *trial)
{
    return trial->quiet_since + trial->silence / (trial->is_control ? CONTROL_ECHOES : 1);
}

static void break_silence(const struct idle_round *round, struct idle_trial *trial, nanos now)
{
    /* After a pause of echoprobe, the silence that is tried is longer than was planned. */
    if (!trial->is_control && now - end_of_silence(trial) > AWAKE_GAP_MAX)
        trial->silence = now - trial->quiet_since;
    trial->state = TRIAL_ASKING;
    if (asks_who(round->run->options) && !trial->is_control)
        session_ask_again(&trial->session);
    else
        send_message(trial);
}

/* Returns how long to wait for the next trial that is due. NEVER: the round is decided. */
static nanos tend_trials(struct idle_round *round)
{
    nanos now = clock_now();
    nanos wait = NEVER;
    for (struct idle_trial *trial = round->trials; trial < round->trials + round->count; trial++) {
        if (trial->state >= TRIAL_PASSED ||
            (!round->waits_for_all && trial->silence >= round->shortest_failure))
            continue;
        if (trial->state == TRIAL_SILENT && now >= end_of_silence(trial))
            break_silence(round, trial, now);
        wait = MIN(wait, trial->state == TRIAL_SILENT ? end_of_silence(trial) - now : AWAKE_TICK);
    }
    return wait;
}

void idle_round_run(struct idle_round *round)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure };
    struct run *run = round->run;
    nanos began_at = clock_now();
    round->shortest_failure = NEVER;
    for (long i = 0; i < round->count && run->problem.kind == PROBLEM_NONE; i++)
        session_open(&round->trials[i].session, round->reactor, &handlers, run->target->port);
    for (nanos wait; run->problem.kind == PROBLEM_NONE && !*run->is_interrupted &&
                     (wait = tend_trials(round)) != NEVER;) {
        report_progress(run, "%.0f s of at most %.0f s in this round",
                        clock_seconds(clock_now() - began_at),
                        clock_seconds(round->trials[round->count - 1].silence));
        reactor_turn(round->reactor, reactor_now(round->reactor) + wait, &run->problem);
    }
    for (long i = 0; i < round->count; i++)
        session_close(&round->trials[i].session, false);
}
