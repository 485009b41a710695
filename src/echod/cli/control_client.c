#include "echod/cli/control_client.h"

#include "echod/admin/control.h"
#include "echod/settings/keys.h"
#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <event2/http.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#define SERVICE_SOCKET "/run/echod/control"
#define REPLY_TIMEOUT (30 * SECOND)

enum verdict { GRANTED, REFUSED, UNREACHABLE, UNANSWERED };

/* Leaves the text of the answer. The last two verdicts come with errno, which is 0 if the daemon
 * hung up. It reads all before anything is printed, since the daemon would not wait for a pager. */
static enum verdict exchange(const char *path, const char *command, const char *argument,
                             struct evbuffer *answer)
{
    int fd = socket_connect_unix(path, REPLY_TIMEOUT);
    if (fd < 0)
        return UNREACHABLE;
    /* A failure to send shows as a missing answer. */
    char line[ADMIN_REQUEST_MAX];
    send(fd, line, (size_t)snprintf(line, sizeof line, "%s%s\n", command, argument), MSG_NOSIGNAL);
    int result;
    while ((result = evbuffer_read(answer, fd, -1)) > 0)
        continue;
    int cause = result < 0 ? errno : 0;
    close(fd);
    char *first = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF);
    enum verdict verdict = UNANSWERED;
    if (first && strcmp(first, CONTROL_OK) != 0)
        verdict = REFUSED;
    else if (first && !cause)
        verdict = GRANTED;
    free(first);
    errno = cause;
    return verdict;
}

static bool report_refusal(struct evbuffer *answer, struct error *error)
{
    for (char *line; (line = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF)); free(line))
        fail(error, "%s", line);
    return false;
}

void control_print(struct evbuffer *text)
{
    char piece[BUFSIZ];
    for (int size; (size = evbuffer_remove(text, piece, sizeof piece)) > 0;)
        fwrite(piece, 1, (size_t)size, stdout);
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
    struct evbuffer *answer = evbuffer_new();
    if (!answer)
        return fail_memory(error);
    enum verdict verdict = exchange(path, request, "", answer);
    if (verdict == GRANTED)
        control_print(answer);
    else if (verdict == REFUSED)
        report_refusal(answer, error);
    else if (verdict == UNREACHABLE)
        fail(error, "echod: cannot reach the daemon on %s: %m; %s", path,
             remedy_for_unreachable(is_path_set));
    else
        fail(error, "echod: no answer on %s: %s", path,
             errno == EAGAIN ? "the daemon is stuck or stopped"
                             : "the daemon hung up; run this as root or as its user");
    evbuffer_free(answer);
    return verdict == GRANTED;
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

int control_ask_about_faults(const struct options *options, const char *command,
                             struct error *error)
{
    char request[ADMIN_REQUEST_MAX - 1];
    size_t length = (size_t)snprintf(request, sizeof request, "%s %s", command,
                                     options->as_json ? "json" : "text");
    for (size_t i = 0; i < options->words.count && length < sizeof request; i++) {
        char *word = evhttp_uriencode(options->words.items[i], -1, 0);
        if (!word) {
            fail_memory(error);
            return EXIT_FAILURE;
        }
        length += (size_t)snprintf(request + length, sizeof request - length, " %s", word);
        free(word);
    }
    if (length < sizeof request)
        return control_ask(&options->source, request);
    fail(error, "echod: the words of --%s are too long; the limit is %d bytes, once encoded",
         command, ADMIN_REQUEST_MAX);
    return EX_USAGE;
}

static const char *excuse_for(enum verdict verdict)
{
    if (verdict == REFUSED)
        return "the running daemon is too old to be asked";
    if (verdict == UNANSWERED)
        return "the daemon did not answer";
    return errno == EACCES ? "only root and its own user may ask the daemon"
                           : "no daemon answers on the control socket";
}

bool control_ask_to_try(const struct settings_source *source, const struct settings *settings,
                        struct evbuffer *notes, struct error *error)
{
    char file[PATH_MAX];
    char found[PATH_MAX];
    if (settings_source_is_pipe(source) || !settings_source_locate(source, file) ||
        strpbrk(file, "\r\n"))
        return true;
    const char *path = settings->control_socket ? settings->control_socket : default_socket(found);
    enum verdict verdict = exchange(path, "check ", file, notes);
    if (verdict == GRANTED)
        return true;
    if (verdict == REFUSED &&
        evbuffer_search(notes, CONTROL_UNKNOWN, strlen(CONTROL_UNKNOWN), NULL).pos != 0) {
        report_refusal(notes, error);
        return fail(error, "the running daemon cannot use these settings, so a restart would fail");
    }
    const char *excuse = excuse_for(verdict);
    evbuffer_drain(notes, evbuffer_get_length(notes));
    evbuffer_add_printf(notes, "%s, " CONTROL_NOT_TRIED "\n", excuse);
    return true;
}
