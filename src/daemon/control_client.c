#include "daemon/control.h"

#include "base/log.h"
#include "base/socket.h"
#include "settings/keys.h"
#include "settings/load.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_CONTROL_SOCKET "/run/echod/control"
#define PATIENCE (30 * SECOND)

static bool print_answer(FILE *stream, const char *path, struct error *error)
{
    char line[ERROR_LINE_SIZE];
    errno = ECONNRESET;
    if (!fgets(line, sizeof line, stream))
        return fail(error, "echod: no answer on %s: %s", path,
                    errno == EAGAIN ? "the daemon is stuck or stopped"
                                    : "the daemon hung up; run this as root or as its user");
    bool is_granted = strcmp(line, CONTROL_OK) == 0;
    while (fgets(line, sizeof line, stream)) {
        if (is_granted)
            fputs(line, stdout);
        else
            fail(error, "%.*s", (int)strcspn(line, "\n"), line);
    }
    return is_granted && (!ferror(stream) || fail_errno(error, "echod: cannot read from %s", path));
}

static bool ask(const char *path, const char *request, struct error *error)
{
    int fd = socket_connect_unix(path, PATIENCE);
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;
    if (!stream) {
        fail(error, "echod: cannot reach the daemon on %s: %m; %s", path,
             errno == EACCES ? "run this as root or as its user"
                             : "check that it runs, and with this control_socket");
        if (fd >= 0)
            close(fd);
        return false;
    }
    /* A failure to send shows as a missing answer. */
    char line[ERROR_LINE_SIZE];
    send(fd, line, (size_t)snprintf(line, sizeof line, "%s\n", request), MSG_NOSIGNAL);
    bool is_granted = print_answer(stream, path, error);
    fclose(stream);
    return is_granted;
}

int control_ask(const struct settings_source *source, const char *request)
{
    /* Whether the settings are good is the daemon's verdict; here they only lead to it. */
    struct error problems = { 0 };
    struct error error = { 0 };
    struct settings *settings = settings_load(source, &problems);
    if (!settings)
        settings = settings_salvage(source, "control", &error);
    const char *path = settings ? settings->control_socket : NULL;
    if (settings && !path &&
        key_origin(key_find("control_socket"), &settings->top)->source == FROM_COMMAND_LINE)
        fail(&error, "echod: -o control_socket is empty; give the path of the daemon's socket");

    /* A flag or a named file that cannot be read may have meant another daemon than the default. */
    bool is_lost = !path && problems.count > 0 && !source->may_be_missing;
    bool is_granted =
        !is_lost && error.count == 0 && ask(path ? path : DEFAULT_CONTROL_SOCKET, request, &error);
    log_problems(is_lost ? &problems : &error);
    settings_release(settings);
    return is_granted ? EXIT_SUCCESS : EXIT_FAILURE;
}
