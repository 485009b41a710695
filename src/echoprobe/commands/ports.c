/* echoprobe ports: which of the server's ports the path lets through. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/blocking.h"
#include "lib/base/descriptors.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum port_state { UNTRIED, ECHOED, REFUSED, SILENT, INTERCEPTED, STATE_COUNT };
static const char *const state_names[] = { "untried", "echoed", "refused", "silent",
                                           "intercepted" };

enum { ATTEMPTS_MAX = 4096, SPARE_DESCRIPTORS = 16, DATAGRAM_TRIES = 3, CONTROL_EVERY = 10 };

struct attempt {
    struct session session;
    nanos resend_at;
    bool is_control;
};

struct scan {
    struct run *run;
    struct reactor *reactor;
    struct attempt *attempts;
    long attempt_count;
    uint16_t port; /* the next; 0 once every port has been begun */
    nanos next_port_at;
    uint16_t mute_port; /* the first that was not refused, and gave no byte */
    size_t begun;
    /* A firewall may ban a source that scans, and then every port looks blocked. So a port that
     * must echo is tried again among the blocked ones, and after them. */
    long blocked_since_control;
    bool has_failed_control;
    size_t counts[STATE_COUNT];
    unsigned char states[UINT16_MAX + 1];
};

/* The first port of each state gives its `detail`, which may be NULL. */
static void conclude(struct session *session, enum port_state state, const char *detail)
{
    struct scan *scan = session->reactor->context;
    if (((struct attempt *)session)->is_control) {
        scan->has_failed_control |= state != ECHOED;
        session_close(session, true);
        return;
    }
    scan->states[session->link.request.port] = (unsigned char)state;
    if (!scan->mute_port && !session->link.has_heard &&
        state == (session->link.wire.is_datagram ? SILENT : INTERCEPTED))
        scan->mute_port = session->link.request.port;
    if (scan->counts[state]++ == 0 && detail)
        json_object_set_new(json_object_get(scan->run->report->result, "details"),
                            state_names[state],
                            json_sprintf("port %hu: %s", session->link.request.port, detail));
    session_close(session, state != ECHOED);
}

static void send_message(struct session *session)
{
    const struct probe_options *options = session->reactor->options;
    nanos now = reactor_now(session->reactor);
    bool tries_again = uses_datagrams(options) && session->pending.count + 1 < DATAGRAM_TRIES;
    ((struct attempt *)session)->resend_at =
        tries_again ? now + options->timeout / DATAGRAM_TRIES : NEVER;
    session_send(session, now, now);
}

static void on_result(struct session *session, const struct message_result *result)
{
    const struct probe_options *options = session->reactor->options;
    if (result->outcome != MESSAGE_OVERDUE)
        conclude(session, ECHOED, NULL);
    else if (uses_datagrams(options) && !session->link.has_heard &&
             options->transport != TRANSPORT_DTLS)
        conclude(session, SILENT, NULL);
    else
        conclude(session, INTERCEPTED, "it opened, but no echo came");
}

static bool has_route(const struct address *address)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool is_routed = fd < 0 || connect(fd, &native.any, size) == 0 || errno != ENETUNREACH;
    if (fd >= 0)
        close(fd);
    return is_routed;
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct scan *scan = session->reactor->context;
    struct problem shown = *problem;
    if (problem->hint)
        problem_append(&shown, "; %s", problem->hint);
    /* Without a route of its own, this machine has sent no packet, and so has tried no port. */
    bool lacks_route = problem->cause == ENETUNREACH && !has_route(&session->link.peer);
    bool lacks_proxy = scan->run->options->via.protocol &&
                       (session->link.step == STEP_CONNECT || problem->cause == EPROTO);
    if (problem->is_own || lacks_route || lacks_proxy)
        reactor_fail(scan->reactor, problem);
    else if (problem->cause == ETIMEDOUT)
        conclude(session, SILENT, session->link.step == STEP_VIA ? problem->text : NULL);
    else if (problem->kind == PROBLEM_CONNECT && problem->cause != ECONNRESET &&
             problem->cause != EPIPE)
        conclude(session, REFUSED, problem->cause == ECONNREFUSED ? NULL : problem->text);
    else
        conclude(session, INTERCEPTED, shown.text);
}

static bool is_blocked(const struct probe_options *options, unsigned port)
{
    return options->blocked.count && ports_find(&options->blocked, (uint16_t)port);
}

static bool is_scanned(const struct probe_options *options, unsigned port)
{
    return port <= UINT16_MAX &&
           (ports_find(&options->ports, (uint16_t)port) || is_blocked(options, port));
}

static size_t count_ports(const struct probe_options *options)
{
    return ports_size(&options->ports) + ports_size(&options->blocked);
}

/* 0 after the last. */
static uint16_t port_after(const struct probe_options *options, uint16_t port)
{
    while (++port && !is_scanned(options, port))
        continue;
    return port;
}

static bool settle(struct probe_options *options, struct error *error)
{
    uint16_t shared = ports_first_shared(&options->ports, &options->blocked);
    return !shared ||
           fail(error, "port %hu must echo, but --blocked has it too; list it once", shared);
}

static bool is_control_due(const struct scan *scan)
{
    return scan->blocked_since_control >= (scan->port ? CONTROL_EVERY : 1);
}

static void begin_attempt(struct scan *scan, struct attempt *attempt)
{
    static const struct session_handlers handlers = { send_message, on_result, on_failure, NULL };
    const struct probe_options *options = scan->run->options;
    attempt->is_control = is_control_due(scan);
    uint16_t port = attempt->is_control ? scan->run->target->port : scan->port;
    scan->next_port_at += (nanos)(SECOND / options->rate);
    if (attempt->is_control) {
        scan->blocked_since_control = 0;
    } else {
        scan->blocked_since_control += is_blocked(options, port);
        scan->port = port_after(options, port);
        scan->begun++;
    }
    session_open(&attempt->session, scan->reactor, &handlers,
                 (struct link_request){ .port = port });
}

static bool has_more(const struct scan *scan)
{
    return scan->port || is_control_due(scan);
}

static nanos advance(void *context)
{
    struct scan *scan = context;
    struct run *run = scan->run;
    nanos now = reactor_now(scan->reactor);
    bool is_under_way = false;
    /* After a wait for a free attempt, the scan does not catch up in a burst. */
    scan->next_port_at = MAX(scan->next_port_at, now - AWAKE_TICK);
    for (struct attempt *each = scan->attempts;
         each < scan->attempts + scan->attempt_count && !run_must_stop(run); each++) {
        struct session *session = &each->session;
        if (session->state == SESSION_OPEN && now >= each->resend_at)
            send_message(session);
        if (session->state == SESSION_CLOSED && has_more(scan) && now >= scan->next_port_at)
            begin_attempt(scan, each);
        is_under_way |= session->state != SESSION_CLOSED;
    }
    report_progress(run->report, "%zu of %zu ports begun, %zu echoed", scan->begun,
                    count_ports(run->options), scan->counts[ECHOED]);
    if (run_must_stop(run) || (!is_under_way && !has_more(scan)))
        return DONE;
    return has_more(scan) && scan->next_port_at > now ? scan->next_port_at : NEVER;
}

static json_t *list_ranges(const struct scan *scan, enum port_state state)
{
    const struct probe_options *options = scan->run->options;
    json_t *list = json_array();
    for (uint16_t first = port_after(options, 0), last; first; first = port_after(options, last)) {
        for (last = first;
             is_scanned(options, last + 1U) && scan->states[last + 1] == scan->states[first];)
            last++;
        struct port_range alike = { first, last };
        if (scan->states[first] == state)
            json_array_append_new(list, json_string(PORTS_TEXT((&(struct ports){ &alike, 1 }))));
    }
    return list;
}

static void compare_with_lists(const struct scan *scan, struct port_findings *findings)
{
    /* More ranges than this would not fit the text. */
    struct port_range ranges[PORTS_TEXT_SIZE];
    struct ports leaks = { ranges, 0 };
    const struct probe_options *options = scan->run->options;
    findings->wanted = ports_size(&options->ports);
    for (uint16_t port = 0; (port = port_after(options, port));) {
        enum port_state state = scan->states[port];
        findings->missing += !is_blocked(options, port) && state != ECHOED;
        if (!is_blocked(options, port) || (state != ECHOED && state != INTERCEPTED))
            continue;
        findings->leaks++;
        if (leaks.count < COUNT_OF(ranges))
            ranges[leaks.count++] = (struct port_range){ port, port };
        ports_normalise(&leaks);
    }
    ports_format(findings->leaks_text, &leaks);
}

static void report_states(struct scan *scan)
{
    struct run *run = scan->run;
    size_t total = count_ports(run->options);
    size_t tried = 0;
    json_t *ports = json_object();
    for (int state = ECHOED; state < STATE_COUNT; state++) {
        tried += scan->counts[state];
        json_object_set_new(ports, state_names[state], list_ranges(scan, state));
    }
    if (tried < total) {
        json_object_set_new(ports, state_names[UNTRIED], list_ranges(scan, UNTRIED));
        problem_set(&run->evidence.doubt, PROBLEM_UNCLEAR,
                    "stopped before %zu of the %zu ports were tried", total - tried, total);
    } else if (scan->has_failed_control && scan->states[run->target->port] == ECHOED) {
        problem_set(&run->evidence.doubt, PROBLEM_UNCLEAR,
                    "cannot tell which ports are blocked, since port %hu echoed but did not when "
                    "it was tried among them, as with a guard against scans; lower --rate",
                    run->target->port);
    }
    report_set(run->report, "ports", ports);
    if (uses_datagrams(run->options) && scan->counts[SILENT] > 0 && scan->counts[REFUSED] > 0)
        report_note(run->report, "icmp",
                    "hosts send few ICMP refusals a second, so a closed port may look silent; try "
                    "those again with --rate 1");
    run->report->has_summary = tried > 0;
    compare_with_lists(scan, &run->evidence.ports);
}

static void explain_mute_port(struct scan *scan)
{
    struct run *run = scan->run;
    json_t *details = json_object_get(run->report->result, "details");
    const char *advice = scan->mute_port && !run->evidence.has_echo && !run->has_failed
                             ? blocking_look_for_encryption(scan->reactor, scan->mute_port)
                             : NULL;
    if (advice)
        json_object_set_new(details, state_names[scan->states[scan->mute_port]],
                            json_sprintf("port %hu: %s", scan->mute_port, advice));
}

static void run_ports(struct run *run)
{
    const struct probe_options *options = run->options;
    /* A port may take one time-out to open, and another for its echo. */
    double wanted = MIN(2 * clock_seconds(options->timeout) * options->rate + 1, ATTEMPTS_MAX);
    struct scan scan = { .run = run,
                         .reactor = run->reactor,
                         .attempt_count =
                             MAX(1, MIN((long)wanted, descriptors_limit() - SPARE_DESCRIPTORS)),
                         .port = port_after(options, 0),
                         .next_port_at = reactor_now(run->reactor) };
    scan.attempts =
        reactor_allocate(run->reactor, (size_t)scan.attempt_count, sizeof *scan.attempts);
    if (!scan.attempts)
        return;
    report_set(run->report, "details", json_object());
    run->reactor->context = &scan;
    reactor_run(run->reactor, advance, &scan);
    for (long i = 0; i < scan.attempt_count; i++)
        session_close(&scan.attempts[i].session, true);
    free(scan.attempts);
    explain_mute_port(&scan);
    run->reactor->context = NULL;
    report_text(run->report, "address",
                options->via.protocol
                    ? options->host
                    : IP_TEXT(&run->target->addresses.items[run->target->preferred]));
    report_states(&scan);
}

static void print_summary(const json_t *result)
{
    printf("PORTS %s (%s) over %s\n", text_at(result, "host"), text_at(result, "address"),
           text_at(result, "transport"));
    /* UNTRIED is 0, and is printed last. */
    for (int i = 1; i <= STATE_COUNT; i++) {
        const char *name = state_names[i % STATE_COUNT];
        const json_t *ranges = json_object_get(json_object_get(result, "ports"), name);
        if (json_array_size(ranges) == 0)
            continue;
        printf("%-12s", name);
        for (size_t j = 0; j < json_array_size(ranges); j++)
            printf("%s%s", j ? "," : "", json_string_value(json_array_get(ranges, j)));
        const char *detail = text_at(json_object_get(result, "details"), name);
        if (!*detail && i == SILENT)
            detail = "nothing came back";
        printf(*detail ? "  (%s)\n" : "%s\n", detail);
    }
}

const struct command ports_command = {
    .name = "ports",
    .summary = "List which of the server's ports a firewall lets through",
    .example = "--blocked 20100-20199 server.example 7,20000-20099",
    .flags =
        (const struct flag_use[]){
            { "rate", "100", "ports a second" },
            { "size", "64", "of the message to each port" },
            { "timeout", "5", "for opening a port, and for its echo" },
            { "blocked", NULL, "scan these too; they must be refused or silent" },
            { 0 },
        },
    .takes_port_list = true,
    .settle = settle,
    .run = run_ports,
    .print_summary = print_summary,
};
