#include "echod/admin/control.h"

#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CALLERS_MAX = 64, BACKLOG = 128 };

void control_answer(struct caller *caller, const struct error *error)
{
    if (error->count) {
        evbuffer_drain(caller->answer, evbuffer_get_length(caller->answer));
        evbuffer_add(caller->answer, error->text, error->length);
    }
    caller_answer(caller, error->count ? CONTROL_REFUSED "\n" : CONTROL_OK "\n");
}

void control_refuse(struct caller *caller, const char *reason)
{
    struct error error = { 0 };
    fail(&error, "%s", reason);
    control_answer(caller, &error);
}

/* A line that is too long, or has a NUL in it, is passed on as an empty one. */
static void take_request(struct caller *caller)
{
    const struct control *control = (struct control *)caller->server;
    char *line = caller->request;
    char *end = memchr(line, '\n', caller->size);
    if (!end && caller->size < sizeof caller->request)
        return;
    if (!end || memchr(line, '\0', (size_t)(end - line)))
        end = line;
    if (end > line && end[-1] == '\r')
        end--;
    *end = '\0';
    caller_hold(caller);
    control->handle(control->context, caller, line);
}

/* The socket file's mode keeps other users out too, but an admin or a mount could widen it. */
static bool admits(struct admin_server *server, int fd)
{
    struct ucred peer = { .uid = (uid_t)-1 };
    socklen_t size = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (peer.uid == 0 || peer.uid == geteuid())
        return true;
    log_limited(&((struct control *)server)->refusals, "control request refused",
                field_number("uid", peer.uid));
    return false;
}

/* A daemon that was killed leaves its socket file behind. */
static void remove_if_stale(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = socket_connect_unix(path, SECOND);
    if (fd >= 0)
        close(fd);
    else if (errno == ECONNREFUSED)
        unlink(path);
}

static bool bind_path(struct control *control, const char *path)
{
    remove_if_stale(path);
    const struct sockaddr_un address = socket_unix_address(path);
    int fd = control->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    char *copy = strdup(path);
    /* The file takes its mode from the socket, so there is no moment when it is wider. */
    if (copy && fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
        bind(fd, (const struct sockaddr *)&address, sizeof address) == 0) {
        control->path = copy;
        return listen(fd, BACKLOG) == 0;
    }
    free(copy);
    socket_abandon(fd);
    return false;
}

bool control_open(struct control *control, struct event_base *base, const char *path,
                  struct error *error)
{
    static const struct admin_protocol protocol = { CALLERS_MAX, admits, take_request };
    if (!bind_path(control, path))
        return fail_with_remedy(
            error,
            errno == EADDRINUSE
                ? "another echod uses it, or it is not a socket; choose another path"
                : "choose a path in a folder that echod can write to",
            "cannot open control_socket %s", path);
    admin_server_open(&control->server, &protocol, base);
    admin_server_listen(&control->server, &control->fd, 1);
    return true;
}

void control_close(struct control *control)
{
    if (!control->path)
        return;
    admin_server_close(&control->server);
    unlink(control->path);
    close(control->fd);
    free(control->path);
}
