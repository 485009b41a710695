#include "echod/cli/control_client.h"

#include "echod/admin/control.h"
#include "echod/settings/keys.h"
#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SERVICE_SOCKET "/run/echod/control"
#define REPLY_TIMEOUT (30 * SECOND)

static bool report_refusal(struct evbuffer *answer, struct error *error)
{
    for (char *line; (line = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF)); free(line))
        fail(error, "%s", line);
    return false;
}

/* It reads all of the answer first, since the daemon would not wait for a pager. */
static bool print_answer(int fd, struct evbuffer *answer, const char *path, struct error *error)
{
    int result;
    while ((result = evbuffer_read(answer, fd, -1)) > 0)
        continue;
    int cause = result < 0 ? errno : 0;
    char *verdict = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF);
    if (!verdict)
        return fail(error, "echod: no answer on %s: %s", path,
                    cause == EAGAIN ? "the daemon is stuck or stopped"
                                    : "the daemon hung up; run this as root or as its user");
    bool is_granted = strcmp(verdict, CONTROL_OK) == 0;
    free(verdict);
    if (!is_granted)
        return report_refusal(answer, error);
    if (cause)
        return fail(error, "echod: cannot read from %s: %s", path, strerror(cause));
    char piece[BUFSIZ];
    for (int size; (size = evbuffer_remove(answer, piece, sizeof piece)) > 0;)
        fwrite(piece, 1, (size_t)size, stdout);
    return true;
}

static const char *remedy_for_unreachable(bool is_path_set)
{
    if (errno == EACCES)
        return "run this as root or as its user";
    return is_path_set ? "check that it runs, and that it was started with this control_socket"
                       : "check that it runs. Outside systemd, start it with -o "
                         "control_socket=PATH, and add the same flag here";
}

static bool ask(const char *path, bool is_path_set, const char *request, struct error *error)
{
    int fd = socket_connect_unix(path, REPLY_TIMEOUT);
    if (fd < 0)
        return fail(error, "echod: cannot reach the daemon on %s: %m; %s", path,
                    remedy_for_unreachable(is_path_set));
    /* A failure to send shows as a missing answer. */
    char line[ERROR_LINE_SIZE];
    send(fd, line, (size_t)snprintf(line, sizeof line, "%s\n", request), MSG_NOSIGNAL);
    struct evbuffer *answer = evbuffer_new();
    bool is_granted = answer ? print_answer(fd, answer, path, error) : fail_memory(error);
    if (answer)
        evbuffer_free(answer);
    close(fd);
    return is_granted;
}

/* `./bootstrap run` puts its daemon's socket beside the program. The systemd service uses
 * SERVICE_SOCKET. */
static const char *default_socket(char path[static PATH_MAX])
{
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return SERVICE_SOCKET;
    snprintf(path, PATH_MAX, "%s/control", dirname(program));
    struct stat status;
    return stat(path, &status) == 0 && S_ISSOCK(status.st_mode) ? path : SERVICE_SOCKET;
}

int control_ask(const struct settings_source *source, const char *request)
{
    /* The settings are loaded only to find control_socket. The daemon reports their errors. */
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
    bool is_daemon_unknown = !path && problems.count > 0 && !source->may_be_missing;
    char found[PATH_MAX];
    bool is_granted = !is_daemon_unknown && error.count == 0 &&
                      ask(path ? path : default_socket(found), path != NULL, request, &error);
    log_problems(is_daemon_unknown ? &problems : &error);
    settings_release(settings);
    return is_granted ? EXIT_SUCCESS : EXIT_FAILURE;
}
