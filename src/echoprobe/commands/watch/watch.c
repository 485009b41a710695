/* echoprobe watch: keeps connections talking and opens new ones, to time the outages of a path.
 * probe/outages.h says what a beat and an outage are. */
#include "echoprobe/commands/command.h"
#include "echoprobe/commands/watch/outages.h"
#include "echoprobe/engine/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The most new connections that may wait for their echo, beyond one for each open connection. */
enum { ATTEMPTS_MAX = 1000 };

struct connection {
    struct session session;
    nanos beat_at;    /* of the beat that opened it */
    bool is_kept;     /* It has echoed, and is now one of the open connections. */
    bool may_be_kept; /* It was opened in place of one that is missing. */
    struct list_link link;
};

struct watch {
    struct run *run;
    struct reactor *reactor;
    struct list connections;
    long kept;
    long attempts;
    struct list beats;   /* those that are not judged yet */
    struct symptom loss; /* of an open connection that ended between two beats */
    struct problem first_failure;
    struct outages outages;
    nanos started_at;
    uint64_t beat_count;
    uint64_t repeated;
};

static bool settle(struct probe_options *options, struct error *error)
{
    if (options->interval < MILLISECOND)
        return fail(error, "--interval must be at least 0.001 for watch");
    return options->timeout / options->interval <= ATTEMPTS_MAX / 2 ||
           fail(error, "--timeout may be at most %d times --interval; raise --interval",
                ATTEMPTS_MAX / 2);
}

static struct beat *find_beat(const struct watch *watch, nanos at)
{
    struct beat *beat = list_first(&watch->beats, beat);
    while (beat && beat->at != at)
        beat = list_next(beat, beat);
    return beat;
}

static void copy_greeting(char text[static GREETING_KEPT], const struct link *link)
{
    snprintf(text, GREETING_KEPT, "%s", link->greeting ? link->greeting : "");
}

static void note_symptom(struct symptom *symptom, const struct session *session,
                         const struct problem *problem)
{
    if (symptom->kind != PROBLEM_NONE)
        return;
    symptom->kind = problem->kind;
    snprintf(symptom->text, sizeof symptom->text, "%.*s", (int)sizeof symptom->text - 1,
             problem->text);
    if (session->link.step == STEP_OPEN)
        copy_greeting(symptom->greeting, &session->link);
}

static void close_connection(struct watch *watch, struct connection *connection, bool with_reset)
{
    if (connection->session.state == SESSION_CLOSED)
        return;
    *(connection->is_kept ? &watch->kept : &watch->attempts) -= 1;
    session_close(&connection->session, with_reset);
}

static void on_open(struct session *session)
{
    nanos beat_at = ((struct connection *)session)->beat_at;
    session_send(session, beat_at, beat_at);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct watch *watch = session->reactor->context;
    struct connection *connection = (struct connection *)session;
    const struct flight *oldest = flights_oldest(&session->flights);
    struct beat *beat = find_beat(watch, oldest ? oldest->due : connection->beat_at);
    if (connection->is_kept && !oldest)
        note_symptom(&watch->loss, session, problem);
    else if (beat)
        note_symptom(&beat->symptom, session, problem);
    problem_keep(&watch->first_failure, problem);
    if (problem->kind == PROBLEM_WRONG_BYTE || problem->is_own)
        problem_keep(&watch->run->problem, problem);
    close_connection(watch, connection, true);
}

static void keep_or_close(struct watch *watch, struct connection *connection)
{
    const struct probe_options *options = watch->run->options;
    if (connection->may_be_kept && watch->kept < options->connections) {
        connection->is_kept = true;
        watch->attempts--;
        watch->kept++;
    } else {
        /* Each orderly close holds a local port for a minute. */
        close_connection(watch, connection, options->interval < 10 * MILLISECOND);
    }
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct watch *watch = session->reactor->context;
    struct connection *connection = (struct connection *)session;
    struct beat *beat = find_beat(watch, result->due);
    nanos limit = watch->run->options->max_outage;
    /* A stall that is shorter than --timeout may still be longer than --max-outage. */
    bool is_in_time = limit == UNSET || limit == 0 || result->now - result->due <= limit;
    watch->repeated += result->outcome == OUTCOME_REPEATED;
    if (result->outcome == OUTCOME_RETURNED && is_in_time && beat) {
        beat->awaited[connection->is_kept ? LANE_OPEN : LANE_NEW]--;
        beat->last_echo_at = result->now;
        if (!connection->is_kept && (connection->may_be_kept || !*beat->greeting))
            copy_greeting(beat->greeting, &session->link);
    }
    if (result->outcome == OUTCOME_RETURNED && !connection->is_kept)
        keep_or_close(watch, connection);
    /* A path may forget a connection without a word, so a silent one is replaced. */
    if (result->outcome == OUTCOME_OVERDUE &&
        (!connection->is_kept ||
         session->last_heard_at < result->due + watch->run->options->interval))
        close_connection(watch, connection, true);
}

static void attempt(struct watch *watch, struct beat *beat, bool may_be_kept)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure };
    struct connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        problem_set_own(&watch->run->problem);
        return;
    }
    connection->beat_at = beat->at;
    connection->may_be_kept = may_be_kept;
    list_prepend(&watch->connections, &connection->link);
    watch->attempts++;
    beat->awaited[LANE_NEW]++;
    session_open(&connection->session, watch->reactor, &handlers, watch->run->target->port);
}

static void free_closed_connections(struct watch *watch)
{
    LIST_FOR_EACH (each, connection, &watch->connections) {
        if (each->session.state == SESSION_CLOSED) {
            list_remove(&watch->connections, &each->link);
            free(each);
        }
    }
}

/* A missing connection is attempted anew at each beat, so that a slow attempt does not lengthen
 * the outage. */
static void send_beat(struct watch *watch, nanos now)
{
    struct beat *beat = calloc(1, sizeof *beat);
    if (!beat) {
        problem_set_own(&watch->run->problem);
        return;
    }
    beat->at = now;
    beat->real_at = now + watch->reactor->clock.paused - watch->started_at;
    beat->symptom = watch->loss;
    beat->follows_loss = watch->loss.kind != PROBLEM_NONE;
    watch->loss = (struct symptom){ 0 };
    list_append(&watch->beats, &beat->link);
    watch->beat_count++;

    free_closed_connections(watch);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that freed items left the list.
    LIST_FOR_EACH (connection, connection, &watch->connections) {
        if (connection->is_kept) {
            beat->awaited[LANE_OPEN]++;
            session_send(&connection->session, now, now);
        }
    }
    long wanted = watch->run->options->connections;
    attempt(watch, beat, false);
    for (long i = wanted - watch->kept; i > 0 && watch->attempts < wanted + ATTEMPTS_MAX / 2; i--)
        attempt(watch, beat, true);
}

/* With `is_last`, a beat whose fate is still open is left out. */
static void judge_beats(struct watch *watch, nanos now, bool is_last)
{
    struct run *run = watch->run;
    for (struct beat *beat; (beat = list_first(&watch->beats, beat));) {
        bool has_failed = beat->symptom.kind != PROBLEM_NONE && watch->attempts + watch->kept == 0;
        bool is_decided = beat_has_all_echoes(beat) || has_failed ||
                          now > beat->at + run->options->timeout + AWAKE_TICK;
        if (!is_decided && !is_last)
            return;
        if (is_decided && !run->target->has_echoed && run->problem.kind == PROBLEM_NONE) {
            run->problem = watch->first_failure;
            if (run->problem.kind == PROBLEM_NONE)
                problem_set(&run->problem, PROBLEM_SILENCE,
                            "no echo came, so there is nothing to watch");
        }
        if (run->target->has_echoed && (is_decided || beat->symptom.kind != PROBLEM_NONE))
            outages_take_beat(&watch->outages, beat, now);
        list_remove(&watch->beats, &beat->link);
        free(beat);
    }
}

static bool may_go_on(const struct watch *watch)
{
    return watch->run->problem.kind == PROBLEM_NONE && !*watch->run->is_interrupted;
}

/* Serves the connections until something happens, or at most until then. Returns the time. */
static nanos take_turn(struct watch *watch, nanos until)
{
    reactor_turn(watch->reactor, until, &watch->run->problem);
    nanos now = reactor_now(watch->reactor);
    judge_beats(watch, now, false);
    report_progress(watch->run, "%6.1f s  %ld connections open  %" PRIu64 " outages%s",
                    clock_seconds(now - watch->started_at), watch->kept, watch->outages.count,
                    watch->outages.is_under_way ? ", and one now" : "");
    return now;
}

static void send_beats(struct watch *watch)
{
    const struct probe_options *options = watch->run->options;
    nanos now = watch->started_at = reactor_now(watch->reactor);
    nanos ends_at = options->duration ? now + options->duration : NEVER;
    uint64_t count = options->count ? (uint64_t)options->count : UINT64_MAX;
    for (nanos next_beat = now; may_go_on(watch) && now < ends_at && watch->beat_count < count;) {
        if (now >= next_beat) {
            send_beat(watch, now);
            next_beat = MAX(next_beat, now - options->interval / 2) + options->interval;
        }
        now = take_turn(watch, MIN(next_beat, ends_at));
    }
}

static void await_beats(struct watch *watch)
{
    while (may_go_on(watch) && watch->beats.first)
        take_turn(watch, NEVER);
}

static void keep_watch(struct watch *watch)
{
    send_beats(watch);
    await_beats(watch);
    /* Only a beat can report a connection that ended after the last one. */
    if (may_go_on(watch) && watch->loss.kind != PROBLEM_NONE) {
        send_beat(watch, reactor_now(watch->reactor));
        await_beats(watch);
    }
}

static void run_watch(struct run *run)
{
    const struct probe_options *options = run->options;
    long beats_in_flight = (long)(options->timeout / options->interval) + 2;
    long attempts =
        MIN((options->connections + 1) * beats_in_flight, options->connections + ATTEMPTS_MAX);
    struct watch watch = { .run = run, .outages = { .run = run } };
    if (!target_check_descriptors(1, options->connections + attempts, &run->problem) ||
        !(watch.reactor = reactor_new(run->target, &watch, true, &run->problem)))
        return;
    report_count(run, "connections", (uint64_t)options->connections);
    report_number(run, "interval_seconds", clock_seconds(options->interval));
    report_set(run, "outages", json_array());
    keep_watch(&watch);

    nanos now = reactor_now(watch.reactor);
    judge_beats(&watch, now, true);
    report_number(run, "elapsed_seconds",
                  clock_seconds(now + watch.reactor->clock.paused - watch.started_at));
    report_pause(run, watch.reactor->clock.paused);
    if (watch.repeated > 0)
        report_note(run, "repeated", "the path repeated %" PRIu64 " datagrams, which is no outage",
                    watch.repeated);
    outages_finish(&watch.outages);
    run->has_summary = run->target->has_echoed;
    if (!run->has_summary && run->problem.kind == PROBLEM_NONE)
        problem_set(&run->problem, PROBLEM_SILENCE, "stopped before any echo came back");
    LIST_FOR_EACH (connection, connection, &watch.connections)
        session_close(&connection->session, false);
    free_closed_connections(&watch);
    reactor_free(watch.reactor);
}

static void print_outage(const char *name, const json_t *outage, const json_t *result)
{
    const char *affected = text_at(outage, "affected");
    printf("%s outage at %.3f s, for %s%.3f s, on %s connections: %s\n",
           text_at(outage, "start_time"), number_at(outage, "start_seconds"),
           json_is_true(json_object_get(outage, "ended")) ? "" : "at least ",
           number_at(outage, "seconds"), strcmp(affected, "both") == 0 ? "open and new" : affected,
           text_at(outage, "detail"));
    if (*text_at(outage, "greeting_before"))
        printf("  before: %s\n", text_at(outage, "greeting_before"));
    if (*text_at(outage, "greeting_after"))
        printf("  after:  %s\n", text_at(outage, "greeting_after"));
}

static void print_summary(const json_t *result)
{
    double count = number_at(result, "outage_count");
    printf("watched %s port %.0f over %s for %.1f s: ", text_at(result, "host"),
           number_at(result, "port"), text_at(result, "transport"),
           number_at(result, "elapsed_seconds"));
    if (count == 0)
        puts("no outage");
    else
        printf("%.0f outage%s, %.3f s in all, the longest %.3f s\n", count, count == 1 ? "" : "s",
               number_at(result, "outage_seconds"), number_at(result, "longest_outage_seconds"));
}

const struct command watch_command = {
    .name = "watch",
    .summary = "Time each outage, such as that of a fail-over",
    .example = "--greeting -d 60 --max-outage 3 balancer.example 8007",
    .flags =
        (const struct flag_use[]){
            { "connections", "4", "to keep open, beside a new one each interval" },
            { "interval", "0.1", "between messages" },
            { "timeout", "1", "a later echo is an outage" },
            { "duration", NULL, "stop after this long" },
            { "count", NULL, "stop after N intervals" },
            { "size", "64", "of a message" },
            { "max-outage", NULL, "pass with outages of up to this length" },
            { "json-lines", NULL, "print an object for each outage, then the summary" },
            { 0 },
        },
    .settle = settle,
    .run = run_watch,
    .print_event = print_outage,
    .print_summary = print_summary,
};
