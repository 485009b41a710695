#include "base/descriptors.h"
#include "loop/polling.h"
#include "probe/commands.h"

#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>

static atomic_bool is_interrupted;

static void interrupt(int number)
{
    is_interrupted = true;
}

static void catch_signals(void)
{
    /* The first gives a summary. A second ends the program the usual way. */
    const struct sigaction once = { .sa_handler = interrupt,
                                    .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static void finish_report(struct report *report, int status)
{
    const struct problem *problem = &report->problem;
    if (problem->kind != PROBLEM_NONE)
        fprintf(stderr, "echoprobe: %s\n", problem->text);
    report_set(report, "ok", json_boolean(status == EXIT_SUCCESS));
    report_set(
        report, "error",
        problem->kind == PROBLEM_NONE
            ? json_null()
            : json_pack("{ssso*so*}", "kind", problem_name(problem->kind), "message",
                        json_string(problem->text), "offset_bytes",
                        problem->has_offset ? json_integer((json_int_t)problem->offset) : NULL));
    if (report->is_json) {
        json_dumpf(report->figures, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
        putchar('\n');
    }
    json_decref(report->figures);
}

/* Asked first, since libevent exits when a thread's base cannot get its descriptors. */
static bool check_descriptors(const struct probe_options *options, struct problem *problem)
{
    enum { STANDARD_STREAMS = 3 };
    descriptors_raise_limit();
    long needed =
        STANDARD_STREAMS + POLLING_BASE_DESCRIPTORS * options->threads + options->connections;
    return needed <= descriptors_limit() ||
           problem_set(problem, PROBLEM_CONNECT,
                       "%ld connections need %ld descriptors, but the limit is %ld; use fewer, or "
                       "raise the limit (ulimit -n)",
                       options->connections, needed, descriptors_limit());
}

static int probe(struct target *target)
{
    static int (*const commands[COMMAND_COUNT])(
        const struct run *) = { command_ping, command_load, command_idle, command_spread };
    const struct probe_options *options = target->options;
    struct report report = { .is_json = options->json,
                             .figures = json_object(),
                             .is_interrupted = &is_interrupted };
    report_set(&report, "command", json_string(command_names[options->command]));
    report_set(&report, "host", json_string(options->host));
    report_count(&report, "port", (uint64_t)options->port);
    report_set(&report, "transport", json_string(target_transport(target)));
    report_count(&report, "size_bytes", (uint64_t)options->size);

    int status = EXIT_NO_CONNECTION;
    if (check_descriptors(options, &report.problem) && target_resolve(target, &report.problem)) {
        catch_signals();
        status = commands[options->command](&(struct run){ target, &is_interrupted, &report });
    }
    finish_report(&report, status);
    return status;
}

int main(int argc, char **argv)
{
    descriptors_fill_standard();
    struct probe_options options;
    struct error error = { 0 };
    int status = EXIT_SUCCESS;
    if (!probe_options_parse(&options, argc, argv, &error)) {
        status = EX_USAGE;
    } else if (options.wants_help) {
        probe_print_help(stdout);
    } else if (options.wants_version) {
        puts("echoprobe " PACKAGE_VERSION);
    } else {
        struct target *target = target_new(&options, &error);
        status = target ? probe(target) : EX_USAGE;
        target_free(target);
    }
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fail(&error, "cannot write to standard output");
        status = EXIT_FAILURE;
    }
    if (error.count > 0)
        fprintf(stderr, "echoprobe: %s", error.text);
    return status;
}
