#include "lib/admin/admin_server.h"

#include "lib/base/error.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* For the whole request, and then for each pause in reading the answer. */
#define TIMEOUT (5 * SECOND)
/* While every place is taken, so that slow callers cannot keep a health check out. */
#define CROWDED_REQUEST_TIMEOUT (250 * MILLISECOND)
#define CROWDED_ANSWER_TIMEOUT SECOND
#define LIFETIME_MAX (60 * SECOND)

/* How often time-outs are checked, and accepting is tried again after a failure. */
#define TICK_INTERVAL (100 * MILLISECOND)

static void start_ticking(struct admin_server *server)
{
    const struct timeval interval = clock_timeval(TICK_INTERVAL);
    if (!evtimer_pending(&server->tick, NULL) && evtimer_add(&server->tick, &interval) < 0)
        event_active(&server->tick, EV_TIMEOUT, 0);
}

static void stop_accepting(struct admin_server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        event_del(&server->listeners[i]);
}

static void start_accepting(struct admin_server *server)
{
    for (size_t i = 0; i < server->listener_count; i++)
        if (event_add(&server->listeners[i], NULL) < 0)
            start_ticking(server);
}

void caller_hang_up(struct caller *caller)
{
    struct admin_server *server = caller->server;
    event_del(&caller->event);
    close(caller->fd);
    if (caller->answer)
        evbuffer_free(caller->answer);
    list_remove(&server->callers, &caller->link);
    server->caller_count--;
    free(caller);
    start_accepting(server);
}

static void on_caller(evutil_socket_t fd, short what, void *context);

static bool enter(struct caller *caller, enum caller_state state)
{
    if (event_initialized(&caller->event))
        event_del(&caller->event);
    caller->state = state;
    caller->waiting_since = clock_now();
    event_assign(&caller->event, caller->server->base, caller->fd,
                 state == CALLER_READING_ANSWER ? EV_WRITE | EV_PERSIST : EV_READ | EV_PERSIST,
                 on_caller, caller);
    return state == CALLER_WAITING || event_add(&caller->event, NULL) == 0;
}

void caller_hold(struct caller *caller)
{
    enter(caller, CALLER_WAITING);
}

void caller_answer(struct caller *caller, const char *head)
{
    if (caller->state == CALLER_WAITING)
        caller->began_at = clock_now();
    if (evbuffer_prepend(caller->answer, head, strlen(head)) < 0 ||
        !enter(caller, CALLER_READING_ANSWER))
        caller_hang_up(caller);
}

/* This and the next return false if the caller is to be hung up on. */
static bool receive(struct caller *caller)
{
    size_t kept = caller->state == CALLER_REQUESTING ? caller->size : 0;
    ssize_t size = recv(caller->fd, caller->request + kept, sizeof caller->request - kept, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    caller->size = kept + (size_t)size;
    if (caller->state == CALLER_REQUESTING)
        caller->server->protocol->take_request(caller);
    return true;
}

static bool send_answer(struct caller *caller)
{
    if (evbuffer_write(caller->answer, caller->fd) < 0)
        return errno == EAGAIN;
    caller->waiting_since = clock_now();
    return evbuffer_get_length(caller->answer) > 0 ||
           (shutdown(caller->fd, SHUT_WR) == 0 && enter(caller, CALLER_LEAVING));
}

static void on_caller(evutil_socket_t fd, short what, void *context)
{
    struct caller *caller = context;
    if (!(caller->state == CALLER_READING_ANSWER ? send_answer : receive)(caller))
        caller_hang_up(caller);
}

static void welcome(struct admin_server *server, int fd)
{
    bool is_admitted = !server->protocol->admits || server->protocol->admits(server, fd);
    struct caller *caller = is_admitted ? calloc(1, sizeof *caller) : NULL;
    if (!caller) {
        close(fd);
        return;
    }
    caller->server = server;
    caller->fd = fd;
    caller->began_at = clock_now();
    caller->answer = evbuffer_new();
    list_append(&server->callers, &caller->link);
    server->caller_count++;
    if (!enter(caller, CALLER_REQUESTING) || !caller->answer)
        caller_hang_up(caller);
}

static void on_listener(evutil_socket_t listening, short what, void *context)
{
    struct admin_server *server = context;
    bool has_place = server->caller_count < server->protocol->callers_max;
    int fd = has_place ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    /* Without a place or a descriptor, callers wait in the backlog, or this would spin. */
    if (fd >= 0)
        welcome(server, fd);
    else if (!has_place || error_is_shortage(errno))
        stop_accepting(server);
    start_ticking(server);
}

static bool waits_for_server(const struct caller *caller)
{
    return caller->state == CALLER_WAITING ||
           (caller->state == CALLER_REQUESTING && socket_unread(caller->fd) > 0) ||
           (caller->state == CALLER_READING_ANSWER && socket_unacknowledged(caller->fd) == 0);
}

static bool is_too_slow(const struct caller *caller, bool is_crowded)
{
    nanos crowded_timeout =
        caller->state == CALLER_READING_ANSWER ? CROWDED_ANSWER_TIMEOUT : CROWDED_REQUEST_TIMEOUT;
    nanos now = clock_now();
    return (now >= caller->waiting_since + (is_crowded ? crowded_timeout : TIMEOUT) ||
            now >= caller->began_at + LIFETIME_MAX) &&
           !waits_for_server(caller);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct admin_server *server = context;
    bool is_crowded = server->caller_count == server->protocol->callers_max;
    LIST_FOR_EACH (each, caller, &server->callers) {
        if (is_too_slow(each, is_crowded)) {
            server->timeouts += each->state != CALLER_LEAVING;
            caller_hang_up(each);
        }
    }
    start_accepting(server);
    if (server->caller_count > 0)
        start_ticking(server);
}

void admin_server_open(struct admin_server *server, const struct admin_protocol *protocol,
                       struct event_base *base)
{
    *server = (struct admin_server){ .protocol = protocol, .base = base };
    evtimer_assign(&server->tick, base, on_tick, server);
}

void admin_server_listen(struct admin_server *server, const int *fds, size_t count)
{
    stop_accepting(server);
    server->listener_count = count;
    for (size_t i = 0; i < count; i++)
        event_assign(&server->listeners[i], server->base, fds[i], EV_READ | EV_PERSIST, on_listener,
                     server);
    start_accepting(server);
}

void admin_server_close(struct admin_server *server)
{
    if (!server->base)
        return;
    admin_server_listen(server, NULL, 0);
    LIST_FOR_EACH (each, caller, &server->callers)
        caller_hang_up(each);
    event_del(&server->tick);
}
