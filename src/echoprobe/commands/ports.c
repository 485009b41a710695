/* echoprobe ports: which of the server's ports the path lets through. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/session.h"
#include "lib/base/descriptors.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum verdict { UNTRIED, ECHOED, REFUSED, SILENT, INTERCEPTED, VERDICT_COUNT };
static const char *const verdict_names[] = { "untried", "echoed", "refused", "silent",
                                             "intercepted" };

enum { ATTEMPTS_MAX = 4096, SPARE_DESCRIPTORS = 16, DATAGRAM_TRIES = 3 };

struct attempt {
    struct session session;
    nanos resend_at;
};

struct scan {
    struct run *run;
    struct reactor *reactor;
    struct attempt *attempts;
    long attempt_count;
    size_t range;  /* the index of the range that holds the next port */
    uint16_t port; /* 0 once every port has been begun */
    size_t begun;
    size_t counts[VERDICT_COUNT];
    unsigned char verdicts[UINT16_MAX + 1];
};

/* The first port of each verdict gives its `detail`, which may be NULL. */
static void conclude(struct session *session, enum verdict verdict, const char *detail)
{
    struct scan *scan = session->reactor->context;
    scan->verdicts[session->link.port] = (unsigned char)verdict;
    if (scan->counts[verdict]++ == 0 && detail)
        json_object_set_new(json_object_get(scan->run->result, "details"), verdict_names[verdict],
                            json_sprintf("port %hu: %s", session->link.port, detail));
    session_close(session, verdict != ECHOED);
}

static void send_message(struct session *session)
{
    const struct probe_options *options = session->reactor->target->options;
    nanos now = reactor_now(session->reactor);
    bool tries_again = options->udp && session->flights.count + 1 < DATAGRAM_TRIES;
    ((struct attempt *)session)->resend_at =
        tries_again ? now + options->timeout / DATAGRAM_TRIES : NEVER;
    session_send(session, now, now);
}

static void on_result(struct session *session, const struct message_result *result)
{
    const struct probe_options *options = session->reactor->target->options;
    if (result->outcome != OUTCOME_OVERDUE)
        conclude(session, ECHOED, NULL);
    else if (options->udp && !session->link.has_heard && !options->dtls)
        conclude(session, SILENT, NULL);
    else
        conclude(session, INTERCEPTED, "it opened, but no echo came");
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct scan *scan = session->reactor->context;
    struct problem shown = *problem;
    if (problem->hint)
        problem_append(&shown, "; %s", problem->hint);
    /* Without a route, no packet has left, and no port has been tried. */
    if (problem->is_own || (problem->cause == ENETUNREACH && scan->begun == 1))
        problem_keep(&scan->run->problem, problem);
    else if (problem->cause == ETIMEDOUT)
        conclude(session, SILENT, NULL);
    else if (problem->kind == PROBLEM_CONNECT)
        conclude(session, REFUSED, problem->cause == ECONNREFUSED ? NULL : problem->text);
    else
        conclude(session, INTERCEPTED, shown.text);
}

static uint16_t take_port(struct scan *scan)
{
    const struct ports *ports = &scan->run->options->ports;
    uint16_t port = scan->port;
    if (port < ports->ranges[scan->range].last)
        scan->port++;
    else
        scan->port = ++scan->range < ports->count ? ports->ranges[scan->range].first : 0;
    scan->begun++;
    return port;
}

/* Begins the ports that are due. Returns whether any is under way or still to come. */
static bool tend_attempts(struct scan *scan, nanos *next_port_at)
{
    static const struct session_handlers handlers = { send_message, on_result, on_failure };
    nanos now = reactor_now(scan->reactor);
    nanos gap = (nanos)(SECOND / scan->run->options->rate);
    bool is_under_way = false;
    /* After a wait for a free attempt, the scan does not catch up in a burst. */
    *next_port_at = MAX(*next_port_at, now - AWAKE_TICK);
    for (struct attempt *each = scan->attempts; each < scan->attempts + scan->attempt_count;
         each++) {
        struct session *session = &each->session;
        if (session->state == SESSION_OPEN && now >= each->resend_at)
            send_message(session);
        if (session->state == SESSION_CLOSED && scan->port && now >= *next_port_at &&
            scan->run->problem.kind == PROBLEM_NONE) {
            *next_port_at += gap;
            session_open(session, scan->reactor, &handlers, take_port(scan));
        }
        is_under_way |= session->state != SESSION_CLOSED;
    }
    return is_under_way || scan->port;
}

static json_t *list_ranges(const struct scan *scan, enum verdict verdict)
{
    json_t *list = json_array();
    const struct ports *ports = &scan->run->options->ports;
    for (const struct port_range *range = ports->ranges; range < ports->ranges + ports->count;
         range++) {
        for (unsigned first = range->first, last; first <= range->last; first = last + 1) {
            for (last = first;
                 last < range->last && scan->verdicts[last + 1] == scan->verdicts[first];)
                last++;
            struct port_range alike = { (uint16_t)first, (uint16_t)last };
            if (scan->verdicts[first] == verdict)
                json_array_append_new(list,
                                      json_string(PORTS_TEXT((&(struct ports){ &alike, 1 }))));
        }
    }
    return list;
}

static void report_verdicts(struct scan *scan)
{
    struct run *run = scan->run;
    size_t total = ports_size(&run->options->ports);
    size_t tried = 0;
    json_t *ports = json_object();
    for (int verdict = ECHOED; verdict < VERDICT_COUNT; verdict++) {
        tried += scan->counts[verdict];
        json_object_set_new(ports, verdict_names[verdict], list_ranges(scan, verdict));
    }
    if (tried < total)
        json_object_set_new(ports, verdict_names[UNTRIED], list_ranges(scan, UNTRIED));
    report_set(run, "ports", ports);
    report_pause(run, scan->reactor->clock.paused);
    if (run->options->udp && scan->counts[SILENT] > 0 && scan->counts[REFUSED] > 0)
        report_note(run, "icmp",
                    "hosts send few ICMP refusals a second, so a closed port may look silent; try "
                    "those again with --rate 1");
    run->has_summary = tried > 0;
    if (run->problem.kind == PROBLEM_NONE && tried < total)
        problem_set(&run->problem, PROBLEM_UNCLEAR,
                    "stopped before %zu of the %zu ports were tried", total - tried, total);
    else if (run->problem.kind == PROBLEM_NONE && scan->counts[ECHOED] < total)
        problem_set(&run->problem, PROBLEM_VERDICT, "%zu of %zu ports did not echo",
                    total - scan->counts[ECHOED], total);
}

static void scan_ports(struct scan *scan)
{
    struct run *run = scan->run;
    scan->port = run->options->ports.ranges[0].first;
    report_set(run, "details", json_object());
    for (nanos next_port_at = reactor_now(scan->reactor); !*run->is_interrupted &&
                                                          tend_attempts(scan, &next_port_at) &&
                                                          run->problem.kind == PROBLEM_NONE;) {
        report_progress(run, "%zu of %zu ports begun, %zu echoed", scan->begun,
                        ports_size(&run->options->ports), scan->counts[ECHOED]);
        bool is_waiting = scan->port && next_port_at > reactor_now(scan->reactor);
        reactor_turn(scan->reactor, is_waiting ? next_port_at : NEVER, &run->problem);
    }
    for (long i = 0; i < scan->attempt_count; i++)
        session_close(&scan->attempts[i].session, true);
    report_text(run, "address", IP_TEXT(&run->target->addresses[run->target->preferred]));
    report_verdicts(scan);
}

static void run_ports(struct run *run)
{
    const struct probe_options *options = run->options;
    /* A port may take one time-out to open, and another for its echo. */
    double wanted = MIN(2 * clock_seconds(options->timeout) * options->rate + 1, ATTEMPTS_MAX);
    long count = MAX(1, MIN((long)wanted, descriptors_limit() - SPARE_DESCRIPTORS));
    if (!target_check_descriptors(1, count, &run->problem))
        return;
    struct scan *scan = calloc(1, sizeof *scan);
    struct attempt *attempts = calloc((size_t)count, sizeof *attempts);
    if (scan && attempts) {
        scan->run = run;
        scan->attempts = attempts;
        scan->attempt_count = count;
        scan->reactor = reactor_new(run->target, scan, true, &run->problem);
        if (scan->reactor)
            scan_ports(scan);
        reactor_free(scan->reactor);
    } else {
        problem_set_own(&run->problem);
    }
    free(attempts);
    free(scan);
}

static void print_summary(const json_t *result)
{
    printf("PORTS %s (%s) over %s\n", text_at(result, "host"), text_at(result, "address"),
           text_at(result, "transport"));
    /* UNTRIED is 0, and is printed last. */
    for (int i = 1; i <= VERDICT_COUNT; i++) {
        const char *name = verdict_names[i % VERDICT_COUNT];
        const json_t *ranges = json_object_get(json_object_get(result, "ports"), name);
        if (json_array_size(ranges) == 0)
            continue;
        printf("%-12s", name);
        for (size_t j = 0; j < json_array_size(ranges); j++)
            printf("%s%s", j ? "," : "", json_string_value(json_array_get(ranges, j)));
        const char *detail = text_at(json_object_get(result, "details"), name);
        printf(*detail ? "  (%s)\n" : "%s\n", detail);
    }
}

const struct command ports_command = {
    .name = "ports",
    .summary = "List which of the server's ports a firewall lets through",
    .example = "server.example 7,20000-20999",
    .flags =
        (const struct flag_use[]){
            { "rate", "100", "ports a second" },
            { "size", "64", "of the message to each port" },
            { "timeout", "5", "for opening a port, and for its echo" },
            { 0 },
        },
    .takes_port_list = true,
    .run = run_ports,
    .print_summary = print_summary,
};
