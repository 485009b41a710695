#include "echod/admin/control.h"

#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CALLERS_MAX = 64, REQUEST_MAX = 64, BACKLOG = 128, TIMEOUT_SECONDS = 5 };

struct caller {
    struct control *control;
    struct bufferevent *stream; /* NULL: this place is free */
    struct evbuffer *text;
};

struct control {
    char *path;
    int fd;
    struct event *accept_event;
    struct event *resume_timer;
    struct caller callers[CALLERS_MAX];
    control_handler *handler;
    void *context;
    struct log_limit refusals;
};

static void hang_up(struct bufferevent *stream, void *context)
{
    struct caller *caller = context;
    bufferevent_free(stream);
    if (caller->text)
        evbuffer_free(caller->text);
    *caller = (struct caller){ 0 };
}

static void on_error_or_timeout(struct bufferevent *stream, short what, void *caller)
{
    /* A request that waits in the socket came in time, and it is the daemon that was late. */
    bool is_own_delay = what == (BEV_EVENT_TIMEOUT | BEV_EVENT_READING) &&
                        socket_unread(bufferevent_getfd(stream)) > 0;
    if (!is_own_delay || bufferevent_enable(stream, EV_READ) < 0)
        hang_up(stream, caller);
}

struct evbuffer *control_text(struct caller *caller)
{
    return caller->text;
}

void control_answer(struct caller *caller, const struct error *error)
{
    const char *verdict = error->count ? CONTROL_REFUSED "\n" : CONTROL_OK "\n";
    bufferevent_setcb(caller->stream, NULL, hang_up, on_error_or_timeout, caller);
    if (bufferevent_write(caller->stream, verdict, strlen(verdict)) < 0 ||
        (error->count ? bufferevent_write(caller->stream, error->text, error->length)
                      : bufferevent_write_buffer(caller->stream, caller->text)) < 0)
        hang_up(caller->stream, caller);
}

/* Until it is answered, the caller has no event and no time-out, and so keeps its place. */
static void pass_on(struct caller *caller, const char *request)
{
    const struct control *control = caller->control;
    bufferevent_disable(caller->stream, EV_READ);
    caller->text = evbuffer_new();
    if (caller->text)
        control->handler(control->context, caller, request);
    else
        hang_up(caller->stream, caller);
}

static void on_request(struct bufferevent *stream, void *caller)
{
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t length;
    char *request = evbuffer_readln(input, &length, EVBUFFER_EOL_CRLF);
    if (request || evbuffer_get_length(input) > REQUEST_MAX)
        pass_on(caller, request && strlen(request) == length ? request : "");
    free(request);
}

/* The socket file's mode keeps other users out too, but an admin or a mount could widen it. */
static bool is_trusted(struct control *control, int fd)
{
    struct ucred peer = { .uid = (uid_t)-1 };
    socklen_t size = sizeof peer;
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (peer.uid == 0 || peer.uid == geteuid())
        return true;
    log_limited(&control->refusals, "control request refused", field_number("uid", peer.uid));
    return false;
}

static void await_request(struct caller *caller, int fd)
{
    struct event_base *base = event_get_base(caller->control->accept_event);
    caller->stream = is_trusted(caller->control, fd)
                         ? bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE)
                         : NULL;
    if (!caller->stream) {
        close(fd);
        return;
    }
    const struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
    bufferevent_set_timeouts(caller->stream, &timeout, &timeout);
    bufferevent_setcb(caller->stream, on_request, NULL, on_error_or_timeout, caller);
    if (bufferevent_enable(caller->stream, EV_READ) < 0)
        hang_up(caller->stream, caller);
}

static void pause_accepting(const struct control *control)
{
    const struct timeval span = clock_timeval(50 * MILLISECOND);
    if (evtimer_add(control->resume_timer, &span) == 0)
        event_del(control->accept_event);
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    const struct control *control = context;
    if (event_add(control->accept_event, NULL) < 0)
        pause_accepting(control);
}

static void on_listener(evutil_socket_t listening, short what, void *context)
{
    struct control *control = context;
    struct caller *caller = control->callers;
    while (caller < control->callers + CALLERS_MAX && caller->stream)
        caller++;
    int fd = caller < control->callers + CALLERS_MAX
                 ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                 : -1;
    if (fd >= 0) {
        caller->control = control;
        await_request(caller, fd);
        return;
    }
    /* With no place or no descriptor for it, the caller waits in the backlog. */
    pause_accepting(control);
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
    control->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    char *copy = control->fd >= 0 ? strdup(path) : NULL;
    /* The file takes its mode from the socket, so there is no moment when it is wider. */
    if (copy && fchmod(control->fd, S_IRUSR | S_IWUSR) == 0 &&
        bind(control->fd, (const struct sockaddr *)&address, sizeof address) == 0)
        control->path = copy;
    else
        free(copy);
    return control->path && listen(control->fd, BACKLOG) == 0;
}

struct control *control_open(struct event_base *base, const char *path, control_handler *handler,
                             void *context, struct error *error)
{
    struct control *control = malloc(sizeof *control);
    if (!control) {
        fail_memory(error);
        return NULL;
    }
    *control = (struct control){ .handler = handler, .context = context };
    if (bind_path(control, path)) {
        control->accept_event =
            event_new(base, control->fd, EV_READ | EV_PERSIST, on_listener, control);
        control->resume_timer = evtimer_new(base, on_resume, control);
        if (control->accept_event && control->resume_timer &&
            event_add(control->accept_event, NULL) == 0)
            return control;
    }
    const char *remedy = errno == EADDRINUSE
                             ? "another echod uses it, or it is not a socket; choose another path"
                             : "choose a path in a folder that echod can write to";
    fail_with_remedy(error, remedy, "cannot open control_socket %s", path);
    control_close(control);
    return NULL;
}

void control_close(struct control *control)
{
    if (!control)
        return;
    for (struct caller *caller = control->callers; caller < control->callers + CALLERS_MAX;
         caller++)
        if (caller->stream)
            hang_up(caller->stream, caller);
    if (control->accept_event)
        event_free(control->accept_event);
    if (control->resume_timer)
        event_free(control->resume_timer);
    if (control->path)
        unlink(control->path);
    if (control->fd >= 0)
        close(control->fd);
    free(control->path);
    free(control);
}
