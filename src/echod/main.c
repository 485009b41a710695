#include "echod/cli/check.h"
#include "echod/cli/control_client.h"
#include "echod/cli/issue.h"
#include "echod/cli/options.h"
#include "echod/process/daemon.h"
#include "lib/base/descriptors.h"
#include "lib/base/log.h"

#include <signal.h>
#include <stdlib.h>
#include <sysexits.h>

static int act(const struct options *options, struct error *error)
{
    switch (options->action) {
    case ACTION_HELP:
        options_print_help(stdout);
        return EXIT_SUCCESS;
    case ACTION_VERSION:
        puts(PACKAGE_STRING);
        return EXIT_SUCCESS;
    case ACTION_CHECK:
        return check_settings(options, error);
    case ACTION_PRINT_CONFIG:
        return print_settings(&options->source, error);
    case ACTION_ISSUE:
        return issue_certificate(&options->source, &options->issue, error);
    case ACTION_RELOAD:
        return control_ask(&options->source, "reload");
    case ACTION_STATUS:
        return control_ask(&options->source, options->as_json ? "status json" : "status");
    case ACTION_CLIENTS:
        return control_ask(&options->source, options->as_json ? "clients json" : "clients");
    case ACTION_INJECT:
        return control_ask_about_faults(options, "inject", error);
    case ACTION_HEAL:
        return control_ask_about_faults(options, "heal", error);
    case ACTION_DROP:
        return control_ask_about_faults(options, "drop", error);
    default:
        return daemon_run(&options->source);
    }
}

int main(int argc, char **argv)
{
    descriptors_fill_standard();
    log_open();
    /* A write past ulimit -f then fails as on a full disk, and does not kill the process. */
    sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    struct options options;
    struct error error = { 0 };
    int status = options_parse(&options, argc, argv, &error) ? act(&options, &error) : EX_USAGE;
    options_clear(&options);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail_errno(&error, "echod: cannot write to standard output");
        status = EXIT_FAILURE;
    }
    log_problems(&error);
    return error.out_of_resources ? EXIT_FAILURE : status;
}
