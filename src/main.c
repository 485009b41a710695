#include "base/log.h"
#include "daemon/control.h"
#include "daemon/daemon.h"
#include "daemon/options.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

static int act(const struct options *options)
{
    switch (options->action) {
    case ACTION_HELP:
        options_print_help(stdout);
        return EXIT_SUCCESS;
    case ACTION_VERSION:
        puts(PACKAGE_STRING);
        return EXIT_SUCCESS;
    case ACTION_CHECK:
        return daemon_check(&options->source);
    case ACTION_PRINT_CONFIG:
        return daemon_print_settings(&options->source);
    case ACTION_RELOAD:
        return control_ask(&options->source, "reload");
    case ACTION_STATUS:
        return control_ask(&options->source, "status");
    default:
        return daemon_run(&options->source);
    }
}

/* Otherwise a client's socket could become descriptor 2, and receive the log. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    log_open();
    struct options options;
    struct error error = { 0 };
    int status = options_parse(&options, argc, argv, &error) ? act(&options) : EX_USAGE;
    options_clear(&options);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fail_errno(&error, "echod: cannot write to standard output");
        status = EXIT_FAILURE;
    }
    log_problems(&error);
    return error.out_of_resources ? EXIT_FAILURE : status;
}
