/* Each round tries many silences at once, between the longest that passed and the shortest that did
 * not. */
#include "loop/polling.h"
#include "probe/commands.h"

#include <stdlib.h>
#include <sys/param.h>

#define TICK (5 * MILLISECOND)

struct trial {
    struct session session;
    nanos silence;
    nanos quiet_since; /* 0: the first echo has not come yet */
    enum { WARMING_UP, SILENT, ASKING, PASSED, OVER } state;
};

struct search {
    const struct run *run;
    struct session_home home;
    struct trial *trials;
    long count;
    nanos passed;
    nanos failed; /* NEVER: no silence has been too long yet */
    enum problem_kind ending;
    struct problem problem;
    int rounds;
};

static void note_failure(struct trial *trial, const struct problem *problem)
{
    struct search *search = trial->session.home->context;
    nanos silence = trial->state == SILENT ? clock_now() - trial->quiet_since : trial->silence;
    if (trial->state == WARMING_UP || problem->kind == PROBLEM_WRONG_BYTE) {
        problem_keep(&search->problem, problem);
    } else if (silence < search->failed) {
        search->failed = silence;
        search->ending = problem->kind;
    }
    trial->state = OVER;
}

static void on_opened(struct session *session)
{
    session_send(session, clock_now());
}

static void on_heard(struct session *session, const struct news *news)
{
    struct trial *trial = (struct trial *)session;
    if (news->outcome == OUTCOME_RETURNED && trial->state == WARMING_UP) {
        trial->state = SILENT;
        trial->quiet_since = news->now;
    } else if (news->outcome == OUTCOME_RETURNED) {
        trial->state = PASSED;
        session_close(session, false);
    } else if (news->outcome == OUTCOME_OVERDUE) {
        struct problem problem;
        problem_set(&problem, PROBLEM_SILENCE, "the first echo timed out, before any silence");
        note_failure(trial, &problem);
        session_close(session, true);
    }
}

static void on_ended(struct session *session, const struct problem *problem, uint64_t unanswered)
{
    note_failure((struct trial *)session, problem);
}

/* Breaks each silence that is over. Returns when to look again; NEVER once the round is decided. */
static nanos tend_trials(struct search *search)
{
    nanos now = clock_now();
    nanos next = NEVER;
    for (struct trial *trial = search->trials; trial < search->trials + search->count; trial++) {
        if (trial->state >= PASSED || trial->silence >= search->failed)
            continue;
        if (trial->state == SILENT && now >= trial->quiet_since + trial->silence) {
            trial->state = ASKING;
            session_send(&trial->session, now);
        }
        nanos due = trial->state == SILENT ? trial->quiet_since + trial->silence : now + TICK;
        next = MIN(next, due);
    }
    return next;
}

static bool must_stop(const struct search *search)
{
    return *search->run->is_interrupted || search->problem.kind != PROBLEM_NONE;
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
}

static void await_round(struct search *search)
{
    /* A signal does not end libevent's wait, so no wait is long. */
    const nanos longest_wait = 100 * MILLISECOND;
    struct event alarm;
    evtimer_assign(&alarm, search->home.base, on_alarm, NULL);
    for (nanos next; !must_stop(search) && (next = tend_trials(search)) != NEVER;) {
        nanos left = next - clock_now();
        const struct timeval span = clock_timeval(MIN(left, longest_wait));
        if (evtimer_add(&alarm, &span) < 0 || event_base_loop(search->home.base, EVLOOP_ONCE) < 0)
            problem_set(&search->problem, PROBLEM_CONNECT, "echoprobe itself failed: %m");
    }
    event_del(&alarm);
}

static void run_round(struct search *search)
{
    const struct probe_options *options = search->run->target->options;
    bool is_first = search->failed == NEVER;
    nanos low = search->passed;
    nanos width = (is_first ? options->max : search->failed) - low;
    /* Later rounds need no trial at their upper end, which is known to fail. */
    search->count = MIN(options->connections, howmany(width, options->resolution) - !is_first);
    long steps = search->count + !is_first;
    report_say(search->run->report, "round %d: %ld silences from %.3f to %.3f s\n",
               ++search->rounds, search->count, clock_seconds(low + width / steps),
               clock_seconds(low + width / steps * search->count));

    for (long i = 0; i < search->count && !must_stop(search); i++) {
        search->trials[i] =
            (struct trial){ .silence =
                                low + (nanos)((double)width * (double)(i + 1) / (double)steps) };
        session_open(&search->trials[i].session, &search->home);
    }
    await_round(search);
    /* A path whose limit varies may now have failed below what passed before. */
    if (search->passed >= search->failed)
        search->passed = 0;
    for (struct trial *trial = search->trials; trial < search->trials + search->count; trial++) {
        if (trial->state == PASSED && trial->silence < search->failed)
            search->passed = MAX(search->passed, trial->silence);
        session_close(&trial->session, false);
    }
}

static bool has_answer(const struct search *search)
{
    const struct probe_options *options = search->run->target->options;
    return search->failed == NEVER ? search->rounds > 0 && !must_stop(search)
                                   : search->failed - search->passed <= options->resolution;
}

static int conclude(const struct search *search)
{
    struct report *report = search->run->report;
    report->problem = search->problem;
    if (search->problem.kind != PROBLEM_NONE)
        return problem_is_in_opening(&search->problem) ? EXIT_NO_CONNECTION : EXIT_BAD_ECHO;

    bool has_limit = search->failed != NEVER;
    report_say(report, "longest silence that passed: %.3f s\n", clock_seconds(search->passed));
    if (has_limit)
        report_say(report, "shortest that did not: %.3f s, ended by %s\n",
                   clock_seconds(search->failed),
                   search->ending == PROBLEM_FIN ? "FIN" : problem_name(search->ending));
    else
        report_say(report, "no silence was too long\n");
    report_number(report, "longest_silence_seconds", clock_seconds(search->passed));
    report_set(report, "ended_after_seconds",
               has_limit ? json_real(clock_seconds(search->failed)) : json_null());
    report_set(report, "ending",
               has_limit ? json_string(problem_name(search->ending)) : json_null());
    report_count(report, "rounds", (uint64_t)search->rounds);
    if (has_answer(search))
        return EXIT_SUCCESS;
    problem_set(&report->problem, PROBLEM_BROKEN, "interrupted before it had an answer");
    return EXIT_BAD_ECHO;
}

int command_idle(const struct run *run)
{
    static const struct session_handlers handlers = { on_opened, on_heard, on_ended };
    const struct probe_options *options = run->target->options;
    struct search search = {
        .run = run,
        .home = { .target = run->target,
                  .base = polling_base_new(true),
                  .handlers = &handlers,
                  .context = &search },
        .trials = calloc((size_t)options->connections, sizeof(struct trial)),
        .failed = NEVER,
    };
    if (!search.home.base || !search.trials)
        problem_set(&search.problem, PROBLEM_CONNECT, "echoprobe itself failed: %m");
    report_say(run->report, "IDLE %s port %ld over %s: up to %g s, to within %g s\n", options->host,
               options->port, target_transport(run->target), clock_seconds(options->max),
               clock_seconds(options->resolution));
    report_number(run->report, "max_seconds", clock_seconds(options->max));
    report_number(run->report, "resolution_seconds", clock_seconds(options->resolution));
    while (!must_stop(&search) && !has_answer(&search))
        run_round(&search);

    if (search.home.base)
        event_base_free(search.home.base);
    free(search.trials);
    return conclude(&search);
}
