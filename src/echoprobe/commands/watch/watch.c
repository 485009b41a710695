/* echoprobe watch: keeps connections talking and opens new ones, to time the outages of a path.
 * outages.h says what a tick and an outage are. */
#include "echoprobe/commands/command.h"
#include "echoprobe/commands/watch/backends.h"
#include "echoprobe/commands/watch/metrics.h"
#include "echoprobe/commands/watch/outages.h"
#include "echoprobe/engine/session.h"
#include "echoprobe/report/times.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The most new connections that may wait for their echo, beyond one for each open connection. */
enum { ATTEMPTS_MAX = 1000 };
enum { CLOSING_TICKS_MAX = 5, CHANGES_PRINTED_MAX = 12 };

struct connection {
    struct session session;
    nanos tick_at;    /* of the tick that opened it */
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
    struct list ticks;   /* those that are not judged yet */
    struct symptom loss; /* of an open connection that ended between two ticks */
    struct problem first_failure;
    struct outages outages;
    struct backends backends;
    nanos next_tick_at;
    nanos ends_at;
    uint64_t tick_count;
    int closing_ticks; /* after the end */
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

/* A monitor never gives up: whatever the path does is an outage. */
static bool is_monitor(const struct watch *watch)
{
    return watch->run->options->metrics.is_given;
}

static struct tick *find_tick(const struct watch *watch, nanos at)
{
    struct tick *tick = list_first(&watch->ticks, tick);
    while (tick && tick->at != at)
        tick = list_next(tick, tick);
    return tick;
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
    nanos tick_at = ((struct connection *)session)->tick_at;
    session_send(session, tick_at, tick_at);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct watch *watch = session->reactor->context;
    struct connection *connection = (struct connection *)session;
    const struct pending_message *oldest = pending_oldest(&session->pending);
    struct tick *tick = find_tick(watch, oldest ? oldest->due : connection->tick_at);
    if (connection->is_kept && !oldest)
        note_symptom(&watch->loss, session, problem);
    else if (tick)
        note_symptom(&tick->symptom, session, problem);
    problem_keep(&watch->first_failure, problem);
    if (problem->kind == PROBLEM_WRONG_BYTE && is_monitor(watch))
        problem_keep(&watch->run->evidence.failure, problem);
    else if (problem->kind == PROBLEM_WRONG_BYTE)
        reactor_fail(watch->reactor, problem);
    watch->run->evidence.outages.dropped += connection->is_kept;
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

static void note_round_trip(struct watch *watch, const struct connection *connection,
                            const struct message_result *result)
{
    reactor_plot(watch->reactor, connection->is_kept ? SERIES_MESSAGES : SERIES_BESIDE, result);
    if (connection->is_kept && result->due)
        histogram_add(&watch->run->evidence.outages.round_trips, result->now - result->due);
}

static void on_result(struct session *session, const struct message_result *result)
{
    struct watch *watch = session->reactor->context;
    struct connection *connection = (struct connection *)session;
    struct tick *tick = find_tick(watch, result->due);
    nanos limit = watch->run->options->max_outage;
    /* A stall that is shorter than --timeout may still be longer than --max-outage. */
    bool is_in_time = limit == UNSET || limit == 0 || result->now - result->due <= limit;
    watch->repeated += result->outcome == MESSAGE_REPEATED;
    if (result->outcome == MESSAGE_RETURNED || result->outcome == MESSAGE_LATE)
        note_round_trip(watch, connection, result);
    if (result->outcome != MESSAGE_OVERDUE && session->link.greeting)
        backends_note_echo(&watch->backends, session->link.greeting, watch->tick_count);
    if (result->outcome == MESSAGE_RETURNED && is_in_time && tick) {
        tick->awaited[connection->is_kept ? ON_OPEN : ON_NEW]--;
        tick->last_echo_at = result->now;
        if (!connection->is_kept && (connection->may_be_kept || !*tick->greeting))
            copy_greeting(tick->greeting, &session->link);
    }
    if (result->outcome == MESSAGE_RETURNED && !connection->is_kept)
        keep_or_close(watch, connection);
    /* A path may forget a connection without a word, so a silent one is replaced. */
    if (result->outcome == MESSAGE_OVERDUE &&
        (!connection->is_kept ||
         session->last_heard_at < result->due + watch->run->options->interval)) {
        watch->run->evidence.outages.dropped += connection->is_kept;
        close_connection(watch, connection, true);
    }
}

static void attempt(struct watch *watch, struct tick *tick, bool may_be_kept)
{
    static const struct session_handlers handlers = { on_open, on_result, on_failure, NULL };
    struct connection *connection = reactor_allocate(watch->reactor, 1, sizeof *connection);
    if (!connection)
        return;
    connection->tick_at = tick->at;
    connection->may_be_kept = may_be_kept;
    list_prepend(&watch->connections, &connection->link);
    watch->attempts++;
    tick->sent[ON_NEW]++;
    tick->awaited[ON_NEW]++;
    session_open(&connection->session, watch->reactor, &handlers, (struct link_request){ 0 });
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

/* A missing connection is attempted anew at each tick, so that a slow attempt does not lengthen
 * the outage. */
static void send_tick(struct watch *watch, nanos now)
{
    struct tick *tick = reactor_allocate(watch->reactor, 1, sizeof *tick);
    if (!tick)
        return;
    tick->at = now;
    tick->real_at = now + watch->reactor->clock.paused - watch->run->began_at;
    tick->symptom = watch->loss;
    tick->follows_loss = watch->loss.kind != PROBLEM_NONE;
    watch->loss = (struct symptom){ 0 };
    list_append(&watch->ticks, &tick->link);
    watch->tick_count++;
    backends_expire(&watch->backends, watch->tick_count);
    target_refresh(watch->run->target);

    free_closed_connections(watch);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that freed items left the list.
    LIST_FOR_EACH (connection, connection, &watch->connections) {
        if (connection->is_kept) {
            tick->sent[ON_OPEN]++;
            tick->awaited[ON_OPEN]++;
            session_send(&connection->session, now, now);
        }
    }
    long wanted = watch->run->options->connections;
    attempt(watch, tick, false);
    for (long i = wanted - watch->kept; i > 0 && watch->attempts < wanted + ATTEMPTS_MAX / 2; i--)
        attempt(watch, tick, true);
}

/* With `is_last`, a tick that may still succeed is left out. */
static void judge_ticks(struct watch *watch, nanos now, bool is_last)
{
    struct run *run = watch->run;
    bool has_outages = run->evidence.has_echo || is_monitor(watch);
    for (struct tick *tick; (tick = list_first(&watch->ticks, tick));) {
        bool has_symptom = tick->symptom.kind != PROBLEM_NONE;
        bool is_decided = tick_has_all_echoes(tick) ||
                          (has_symptom && watch->attempts + watch->kept == 0) ||
                          now > tick->at + run->options->timeout + AWAKE_TICK;
        if (has_symptom && has_outages)
            outages_begin(&watch->outages, tick);
        if (!is_decided && !is_last)
            return;
        if (is_decided && !has_outages) {
            if (watch->first_failure.kind == PROBLEM_NONE)
                problem_set(&watch->first_failure, PROBLEM_SILENCE,
                            "no echo came, so there is nothing to watch");
            reactor_fail(watch->reactor, &watch->first_failure);
        }
        if (has_outages && (is_decided || has_symptom))
            outages_take_tick(&watch->outages, tick);
        list_remove(&watch->ticks, &tick->link);
        free(tick);
    }
}

/* Only a tick can report a connection that ended after the last one. And where --max-loss allows
 * failures, the run must not be in doubt just because one of them came last. */
static bool needs_closing_tick(const struct watch *watch)
{
    if (watch->loss.kind != PROBLEM_NONE && watch->closing_ticks == 0)
        return true;
    return watch->outages.is_under_way && watch->run->options->max_loss > 0 &&
           watch->closing_ticks < CLOSING_TICKS_MAX;
}

static nanos advance(void *context)
{
    struct watch *watch = context;
    struct run *run = watch->run;
    const struct probe_options *options = run->options;
    nanos now = reactor_now(watch->reactor);
    judge_ticks(watch, now, false);
    report_progress(run->report, "%6.1f s  %ld connections open  %" PRIu64 " outages%s",
                    clock_seconds(clock_now() - run->began_at), watch->kept,
                    run->evidence.outages.count,
                    watch->outages.is_under_way ? ", and one now" : "");
    if (run->has_failed)
        return DONE;
    bool has_ticks_left = !options->count || watch->tick_count < (uint64_t)options->count;
    if (!*run->is_interrupted && has_ticks_left && now < watch->ends_at) {
        if (now >= watch->next_tick_at) {
            send_tick(watch, now);
            watch->next_tick_at =
                MAX(watch->next_tick_at, now - options->interval / 2) + options->interval;
        }
        return MIN(watch->next_tick_at, watch->ends_at);
    }
    if (!watch->ticks.first && needs_closing_tick(watch)) {
        watch->closing_ticks++;
        send_tick(watch, now);
    }
    return watch->ticks.first ? NEVER : DONE;
}

static void report_figures(struct watch *watch)
{
    struct run *run = watch->run;
    struct report *report = run->report;
    report_number(report, "elapsed_seconds", clock_seconds(clock_now() - run->began_at));
    outages_finish(&watch->outages);
    report->has_summary = run->evidence.has_echo;
    if (run->evidence.has_echo)
        report_number(report, "slowest_ms", milliseconds((double)run->evidence.slowest_echo));
    else
        problem_keep(&run->evidence.failure, &watch->first_failure);
    times_report_percentiles(report, "latency_ms", &run->evidence.outages.round_trips);
    if (watch->repeated > 0)
        report_note(report, "repeated",
                    "the path repeated %" PRIu64 " datagrams, which is no outage", watch->repeated);
    if (run->target->failed_lookups > 0)
        report_note(report, "lookup",
                    "%" PRIu64 " look-ups of the name failed, and the addresses from before stayed "
                    "in use",
                    run->target->failed_lookups);
}

static void run_watch(struct run *run)
{
    const struct probe_options *options = run->options;
    long ticks_in_flight = (long)(options->timeout / options->interval) + 2;
    long attempts =
        MIN((options->connections + 1) * ticks_in_flight, options->connections + ATTEMPTS_MAX);
    if (!run_has_descriptors(run, 0,
                             options->connections + attempts +
                                 (options->metrics.is_given ? METRICS_DESCRIPTORS : 0)))
        return;
    report_set(run->report, "start_time", report_time(0));
    report_count(run->report, "connections", (uint64_t)options->connections);
    report_number(run->report, "interval_seconds", clock_seconds(options->interval));
    report_set(run->report, "outages", json_array());
    if (options->greeting)
        report_set(run->report, "backend_changes", json_array());

    nanos now = reactor_now(run->reactor);
    struct watch watch = { .run = run,
                           .reactor = run->reactor,
                           .outages = { .run = run },
                           .backends = { .run = run },
                           .next_tick_at = now,
                           .ends_at = options->duration ? now + options->duration : NEVER };
    struct metrics metrics = { 0 };
    if (is_monitor(&watch) && !metrics_open(&metrics, &watch.outages))
        return;
    run->reactor->context = &watch;
    reactor_run(run->reactor, advance, &watch);
    metrics_close(&metrics);
    judge_ticks(&watch, reactor_now(run->reactor), true);
    report_figures(&watch);
    LIST_FOR_EACH (connection, connection, &watch.connections)
        session_close(&connection->session, false);
    free_closed_connections(&watch);
    backends_clear(&watch.backends);
    run->reactor->context = NULL;
}

static void print_outage(const json_t *outage)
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

static bool answers(const json_t *change)
{
    return json_is_true(json_object_get(change, "answers"));
}

static void print_event(const char *name, const json_t *event, const json_t *result)
{
    if (strcmp(name, "outage") == 0)
        print_outage(event);
    else if (strcmp(name, "metrics") == 0)
        printf("serving http://%s/metrics\n", text_at(event, "address"));
    else if (strcmp(name, "outage_start") == 0)
        printf("%s an outage began at %.3f s: %s\n", text_at(event, "start_time"),
               number_at(event, "start_seconds"), text_at(event, "detail"));
    else
        printf("%s backend %s %s at %.3f s\n", text_at(event, "start_time"),
               text_at(event, "instance"), answers(event) ? "first answered" : "last answered",
               number_at(event, "start_seconds"));
}

static void print_backends(const json_t *changes)
{
    size_t count = json_array_size(changes);
    for (size_t i = 0; i < MIN(count, CHANGES_PRINTED_MAX); i++) {
        const json_t *change = json_array_get(changes, i);
        printf("%s%s %s %.3f s", i ? ", " : "backends: ", text_at(change, "instance"),
               answers(change) ? "from" : "until", number_at(change, "start_seconds"));
    }
    if (count > 0)
        puts(count > CHANGES_PRINTED_MAX ? ", and further changes" : "");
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
    printf(
        "%.0f of %.0f new connections failed, %.0f open ones were cut, and the slowest echo took "
        "%.3f ms\n",
        number_at(result, "new_connections_failed"), number_at(result, "new_connections"),
        number_at(result, "connections_dropped"), number_at(result, "slowest_ms"));
    print_backends(json_object_get(result, "backend_changes"));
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
            { "max-loss", NULL, "of the messages, and of new connections" },
            { "max-dropped", NULL, "pass with up to N open connections cut" },
            { "metrics", NULL, "serve Prometheus metrics, and never give up" },
            { "plot", NULL, "draw the run in this SVG file" },
            { "json-lines", NULL, "print an object for each event, then the summary" },
            { 0 },
        },
    .beside = "new connections",
    .takes_no_connections = true,
    .settle = settle,
    .run = run_watch,
    .print_event = print_event,
    .print_summary = print_summary,
};
