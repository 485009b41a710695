/* echoprobe idle: the longest silence that the path allows. Each round tries many silences at once,
 * between the longest that passed and the shortest that did not. A last round confirms the limit.
 */
#include "echoprobe/commands/command.h"
#include "echoprobe/commands/idle/round.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { CONFIRMING_TRIALS = 3, CONFIRMING_TRIALS_WITH_LOSS = 24, FALSE_LIMITS_MAX = 3 };

struct search {
    struct run *run;
    struct idle_round round;
    nanos passed;
    nanos failed; /* NEVER: no silence has been too long yet */
    const char *ending;
    bool is_confirmed;
    int rounds;
    int false_limits;
    bool shows_mapping;
};

static bool must_stop(const struct search *search)
{
    return run_must_stop(search->run) || search->run->evidence.doubt.kind != PROBLEM_NONE;
}

static void run_round(struct search *search, long count, bool is_confirming)
{
    struct idle_round *round = &search->round;
    json_t *event =
        json_pack("{sisIsfsfsb}", "round", ++search->rounds, "count", (json_int_t)count, "from",
                  clock_seconds(round->trials[0].silence), "to",
                  clock_seconds(round->trials[count - 1].silence), "confirms", is_confirming);
    round->count = count;
    round->waits_for_all = is_confirming;
    round->event = event;
    idle_round_run(round);
    search->shows_mapping |= strchr(round->trials[0].greeting, ':') != NULL;
}

static void take_shortest_failure(struct search *search)
{
    const struct idle_round *round = &search->round;
    for (const struct idle_trial *trial = round->trials; trial < round->trials + round->count;
         trial++) {
        if (trial->state == IDLE_FAILED && trial->silence < search->failed) {
            search->failed = trial->silence;
            search->ending = trial->ending;
        }
    }
}

static void narrow(struct search *search)
{
    const struct probe_options *options = search->run->options;
    struct idle_trial *trials = search->round.trials;
    bool has_upper_end = search->failed != NEVER;
    nanos low = search->passed;
    nanos width = (has_upper_end ? search->failed : options->max) - low;
    /* An upper end that has failed needs no trial. */
    long count = MIN(options->connections, howmany(width, options->resolution) - has_upper_end);
    double steps = (double)(count + has_upper_end);
    for (long i = 0; i < count; i++)
        trials[i] =
            (struct idle_trial){ .silence =
                                     low + (nanos)((double)width * (double)(i + 1) / steps + 0.5) };
    run_round(search, count, false);
    take_shortest_failure(search);
    /* A path whose limit varies may now have failed below what passed before. A pass at the very
     * limit was luck. */
    nanos safe = search->failed - MIN(options->resolution / 4, 10 * MILLISECOND);
    if (search->passed > safe)
        search->passed = 0;
    for (const struct idle_trial *trial = trials; trial < trials + count; trial++)
        if (trial->state == IDLE_PASSED && trial->silence <= safe)
            search->passed = MAX(search->passed, trial->silence);
}

/* The failure was chance: a lost datagram, or connections that were cut once. */
static void discard_limit(struct search *search, nanos passed)
{
    report_note(search->run->report, "chance",
                "a connection failed after %.3f s, but new ones did not",
                clock_seconds(search->failed));
    search->passed = MIN(passed, search->run->options->max);
    search->failed = NEVER;
    if (++search->false_limits == FALSE_LIMITS_MAX)
        problem_set(&search->run->evidence.doubt, PROBLEM_UNCLEAR,
                    "cannot tell the limit: connections fail now and then, after any silence");
}

/* New connections must all fail a little above the limit, while one that keeps talking lives. */
static void confirm(struct search *search)
{
    const struct probe_options *options = search->run->options;
    struct idle_trial *trials = search->round.trials;
    bool has_control = options->connections > 1;
    long wanted = search->round.has_seen_loss ? CONFIRMING_TRIALS_WITH_LOSS : CONFIRMING_TRIALS;
    long silent = MIN(options->connections - has_control, wanted);
    nanos silence = search->failed + MIN(options->resolution, search->failed);
    for (long i = 0; i < silent + has_control; i++)
        trials[i] = (struct idle_trial){ .silence = silence, .is_control = i == silent };
    run_round(search, silent + has_control, true);
    if (must_stop(search))
        return;

    long passes = 0;
    for (long i = 0; i < silent; i++)
        passes += trials[i].state == IDLE_PASSED;
    if (has_control && trials[silent].state == IDLE_FAILED)
        problem_set(&search->run->evidence.doubt, PROBLEM_UNCLEAR,
                    "cannot tell the limit: a connection that kept talking also ended within %.3f "
                    "s, so silence is not the cause",
                    clock_seconds(silence));
    else if (passes == 0 && search->round.has_seen_loss &&
             options->connections <= CONFIRMING_TRIALS_WITH_LOSS)
        problem_set(&search->run->evidence.doubt, PROBLEM_UNCLEAR,
                    "cannot tell a limit from the path's loss; give more than %d --connections",
                    CONFIRMING_TRIALS_WITH_LOSS);
    else if (passes == 0)
        search->is_confirmed =
            !search->round.has_seen_loss || wanted == CONFIRMING_TRIALS_WITH_LOSS;
    else if (passes == silent || uses_datagrams(options))
        discard_limit(search, silence);
    else
        problem_set(&search->run->evidence.doubt, PROBLEM_UNCLEAR,
                    "cannot tell the limit: %ld of %ld connections outlived a silence of %.3f s",
                    passes, silent, clock_seconds(silence));
}

static bool has_answer(const struct search *search)
{
    return search->is_confirmed ||
           (search->failed == NEVER && search->passed >= search->run->options->max);
}

static void conclude(const struct search *search)
{
    struct run *run = search->run;
    const struct probe_options *options = run->options;
    if (run->has_failed || run->evidence.doubt.kind != PROBLEM_NONE)
        return;
    bool has_limit = search->is_confirmed;
    run->report->has_summary = true;
    report_number(run->report, "longest_silence_seconds", clock_seconds(search->passed));
    report_set(run->report, "ended_after_seconds",
               has_limit ? json_real(clock_seconds(search->failed)) : json_null());
    report_set(run->report, "ending", has_limit ? json_string(search->ending) : json_null());
    report_count(run->report, "rounds", (uint64_t)search->rounds);
    if (options->transport == TRANSPORT_UDP && !search->shows_mapping && !has_limit)
        report_note(run->report, "mapping",
                    "a NAT may have made a new mapping unseen; to see it, give --greeting, and the "
                    "server a udp_greeting with {client}");
    if (!has_answer(search))
        problem_set(&run->evidence.doubt, PROBLEM_UNCLEAR, "interrupted before it had an answer");
}

static void run_idle(struct run *run)
{
    const struct probe_options *options = run->options;
    if (!run_has_descriptors(run, 0, options->connections))
        return;
    struct search search = { .run = run, .round = { .run = run }, .failed = NEVER };
    search.round.trials =
        reactor_allocate(run->reactor, (size_t)options->connections, sizeof(struct idle_trial));
    report_number(run->report, "max_seconds", clock_seconds(options->max));
    report_number(run->report, "resolution_seconds", clock_seconds(options->resolution));
    if (uses_datagrams(options))
        report_text(run->report, "flow", "established");
    while (search.round.trials && !must_stop(&search) && !has_answer(&search)) {
        if (search.failed != NEVER && search.failed - search.passed <= options->resolution)
            confirm(&search);
        else
            narrow(&search);
    }
    conclude(&search);
    run->reactor->context = NULL;
    free(search.round.trials);
}

static void print_round(const char *name, const json_t *round, const json_t *result)
{
    if (number_at(round, "round") == 1)
        printf("IDLE %s port %.0f over %s: up to %g s, to within %g s\n", text_at(result, "host"),
               number_at(result, "port"), text_at(result, "transport"),
               number_at(result, "max_seconds"), number_at(result, "resolution_seconds"));
    printf("round %.0f: ", number_at(round, "round"));
    if (json_is_true(json_object_get(round, "confirms")))
        printf("confirming with %.3f s on new connections\n", number_at(round, "from"));
    else
        printf("%.0f silences from %.3f to %.3f s\n", number_at(round, "count"),
               number_at(round, "from"), number_at(round, "to"));
}

static void print_summary(const json_t *result)
{
    const char *ending = text_at(result, "ending");
    printf("longest silence that passed: %.3f s\n", number_at(result, "longest_silence_seconds"));
    if (strcmp(ending, "fin") == 0)
        ending = "FIN";
    else if (strcmp(ending, "remapped") == 0)
        ending = "a new mapping";
    if (*ending)
        printf("shortest that did not: %.3f s, ended by %s\n",
               number_at(result, "ended_after_seconds"), ending);
    else if (number_at(result, "longest_silence_seconds") >= number_at(result, "max_seconds"))
        puts("no silence was too long");
    if (json_object_get(result, "flow"))
        puts("this is for an established flow, which has talked for over 2 s");
}

const struct command idle_command = {
    .name = "idle",
    .summary = "Find the longest silence that the path allows",
    .example = "--max 3600 --resolution 10 far.example",
    .flags =
        (const struct flag_use[]){
            { "max", "600", "the longest silence to try" },
            { "resolution", "1", "how close the answer must be" },
            { "connections", "64", "at once" },
            { "size", "64", "of a message" },
            { "timeout", "5", "for opening, and for each echo" },
            { 0 },
        },
    .run = run_idle,
    .print_event = print_round,
    .print_summary = print_summary,
};
