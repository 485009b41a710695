#include "echoprobe/cli/command_line.h"
#include "echoprobe/cli/help.h"
#include "echoprobe/engine/blocking.h"
#include "echoprobe/report/figures.h"
#include "echoprobe/report/plot.h"
#include "echoprobe/report/verdict.h"
#include "lib/base/descriptors.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

static atomic_bool is_interrupted;

static void interrupt(int number)
{
    is_interrupted = true;
}

static void catch_signals(void)
{
    /* The first signal gives a summary. A second ends the program the usual way. */
    const struct sigaction once = { .sa_handler = interrupt,
                                    .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    /* A lost terminal must not lose the plot of a long run. Under nohup, it ends nothing. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaction(SIGHUP, &once, NULL);
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static void report_parameters(struct report *report, const struct command *command)
{
    static const char *const transports[] = { [TRANSPORT_TCP] = "tcp",
                                              [TRANSPORT_TLS] = "tls",
                                              [TRANSPORT_UDP] = "udp",
                                              [TRANSPORT_DTLS] = "dtls" };
    const struct probe_options *options = report->options;
    report_text(report, "command", command->name);
    report_text(report, "host", options->host);
    if (!command->takes_port_list)
        report_count(report, "port", options->ports.ranges[0].first);
    report_text(report, "transport", transports[options->transport]);
    if (options->via.protocol)
        report_text(report, "via", options->via.url);
    if (options->size)
        report_count(report, "size_bytes", (uint64_t)options->size);
}

/* Once anything has echoed, the flags are right. */
static void add_advice(struct run *run, struct problem *verdict)
{
    if (run->evidence.has_echo || verdict->offset > 0)
        return;
    bool has_heard_nothing = verdict->kind == PROBLEM_FIN || verdict->kind == PROBLEM_RESET ||
                             verdict->kind == PROBLEM_SILENCE || verdict->kind == PROBLEM_GREETING;
    const char *advice = has_heard_nothing ? blocking_look_for_encryption(run->reactor, 0) : NULL;
    if (advice || verdict->hint)
        problem_append(verdict, "; %s", advice ? advice : verdict->hint);
}

/* A device or a pipe cannot be truncated, and need not be. */
static void finish_plot(FILE *file, const struct plot *plot, struct problem *verdict)
{
    bool is_empty = ftruncate(fileno(file), 0) == 0 || errno == EINVAL;
    plot_write(file, plot);
    if (fclose(file) == 0 && is_empty)
        return;
    if (verdict->kind == PROBLEM_NONE)
        problem_set(verdict, PROBLEM_UNCLEAR, "the path passed");
    problem_append(verdict, "; the plot could not be written: %m");
}

static int probe(const struct command_line *line, struct target *target, FILE *plot_file)
{
    const struct command *command = line->command;
    struct report report = { .options = target->options,
                             .is_interrupted = &is_interrupted,
                             .print_event = command->print_event,
                             .result = json_object() };
    struct run run = { .options = target->options,
                       .target = target,
                       .report = &report,
                       .is_interrupted = &is_interrupted };
    report_parameters(&report, command);
    if (run_open(&run)) {
        catch_signals();
        command->run(&run);
    }
    figures_report_common(&report, &run.evidence);
    struct problem verdict = verdict_reach(&run.evidence, run.options);
    nanos ended_at = clock_now();
    add_advice(&run, &verdict);
    if (plot_file)
        finish_plot(plot_file,
                    &(struct plot){ line->words, command->beside, report.result, &verdict,
                                    run.evidence.timeline, ended_at },
                    &verdict);
    report.has_summary &= run.evidence.has_echo || !problem_is_in_opening(&verdict);
    report_finish(&report, &verdict, command->print_summary);
    run_close(&run);
    return verdict_exit_status(&verdict);
}

static int run_command_line(const struct command_line *line, struct error *error)
{
    if (line->options.help) {
        help_print(line->command);
        return EXIT_SUCCESS;
    }
    if (line->options.common_flags) {
        help_print_common_flags();
        return EXIT_SUCCESS;
    }
    if (line->options.version) {
        puts("echoprobe " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    struct target *target = target_new(&line->options, error);
    /* For appending, so that an earlier plot stays until there is a new one. */
    FILE *plot_file = target && line->options.plot ? fopen(line->options.plot, "ae") : NULL;
    if (target && line->options.plot && !plot_file)
        fail_errno(error, "--plot %.200s cannot be written", line->options.plot);
    int status = target && error->count == 0 ? probe(line, target, plot_file) : EX_USAGE;
    target_free(target);
    return status;
}

int main(int argc, char **argv)
{
    descriptors_fill_standard();
    struct command_line line;
    struct error error = { 0 };
    int status =
        command_line_parse(&line, argc, argv, &error) ? run_command_line(&line, &error) : EX_USAGE;
    command_line_clear(&line);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        fail(&error, "cannot write to standard output");
        status = EXIT_FAILURE;
    }
    if (error.count > 0)
        fprintf(stderr, "echoprobe: %s", error.text);
    return status;
}
