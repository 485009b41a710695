#include "echoprobe/cli/command_line.h"
#include "echoprobe/cli/help.h"
#include "lib/base/descriptors.h"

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
    /* The first signal gives a summary. A second ends the program the usual way. */
    const struct sigaction once = { .sa_handler = interrupt,
                                    .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
    sigaction(SIGINT, &once, NULL);
    sigaction(SIGTERM, &once, NULL);
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
}

static int probe(const struct command *command, struct target *target)
{
    const struct probe_options *options = target->options;
    struct run run = { .options = options,
                       .target = target,
                       .is_interrupted = &is_interrupted,
                       .print_event = command->print_event,
                       .result = json_object() };
    report_text(&run, "command", command->name);
    report_text(&run, "host", options->host);
    if (!command->takes_port_list)
        report_count(&run, "port", target->port);
    report_text(&run, "transport", target_transport(target));
    if (options->size)
        report_count(&run, "size_bytes", (uint64_t)options->size);

    descriptors_raise_limit();
    if (target_resolve(target, &run.problem)) {
        catch_signals();
        command->run(&run);
    }
    return report_finish(&run, command->print_summary);
}

static int run_command_line(const struct command_line *line, struct error *error)
{
    if (line->options.help) {
        help_print(line->command);
        return EXIT_SUCCESS;
    }
    if (line->options.version) {
        puts("echoprobe " PACKAGE_VERSION);
        return EXIT_SUCCESS;
    }
    struct target *target = target_new(&line->options, error);
    int status = target ? probe(line->command, target) : EX_USAGE;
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
