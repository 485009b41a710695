#include "echod/admin/http.h"

#include "lib/base/clock.h"
#include "lib/base/log.h"

#include <assert.h>
#include <errno.h>

/* How often time-outs are checked, and accepting is tried again after a failure. */
#define TICK_INTERVAL (100 * MILLISECOND)

static_assert(offsetof(struct http, server) == 0, "on_close finds the port by its server");

static size_t count_connections(const struct http *http)
{
    size_t count = 0;
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        count += http->connections[i] != NULL;
    return count;
}

static void start_ticking(struct http *http)
{
    const struct timeval interval = clock_timeval(TICK_INTERVAL);
    if (!evtimer_pending(&http->tick, NULL) && evtimer_add(&http->tick, &interval) < 0)
        event_active(&http->tick, EV_TIMEOUT, 0);
}

static void stop_accepting(struct http *http)
{
    for (size_t i = 0; i < http->sockets.count; i++)
        event_del(&http->accept_events[i]);
}

static void start_accepting(struct http *http)
{
    for (size_t i = 0; i < http->sockets.count; i++)
        if (event_add(&http->accept_events[i], NULL) < 0)
            start_ticking(http);
}

static void on_close(struct http_server *server)
{
    start_accepting((struct http *)server);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct http *http = context;
    bool is_crowded = count_connections(http) == HTTP_CONNECTIONS_MAX;
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        if (http->connections[i])
            http_connection_check_time(http->connections[i], is_crowded);
    start_accepting(http);
    if (count_connections(http) > 0)
        start_ticking(http);
}

static void on_listener(evutil_socket_t listening, short what, void *context)
{
    struct http *http = context;
    size_t place = 0;
    while (place < HTTP_CONNECTIONS_MAX && http->connections[place])
        place++;
    bool has_place = place < HTTP_CONNECTIONS_MAX;
    int fd = has_place ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    /* Without a place or a descriptor, clients wait in the backlog, or this would spin. */
    if (fd >= 0)
        http_connection_open(&http->connections[place], &http->server, fd);
    else if (!has_place || error_is_shortage(errno))
        stop_accepting(http);
    start_ticking(http);
}

void http_open(struct http *http)
{
    http->server.on_close = on_close;
    evtimer_assign(&http->tick, http->server.base, on_tick, http);
}

void http_listen_on(struct http *http, struct http_sockets *sockets)
{
    stop_accepting(http);
    http_sockets_commit(sockets, &http->sockets);
    http_sockets_clear(&http->sockets);
    http->sockets = *sockets;
    *sockets = (struct http_sockets){ 0 };
    for (size_t i = 0; i < http->sockets.count; i++) {
        const struct listen_socket *socket = http->sockets.all[i];
        event_assign(&http->accept_events[i], http->server.base, socket->fd, EV_READ | EV_PERSIST,
                     on_listener, http);
        log_info("serving metrics", field_address("address", &socket->address));
    }
    start_accepting(http);
}

void http_close(struct http *http)
{
    if (!http->server.base)
        return;
    http_listen_on(http, &(struct http_sockets){ 0 });
    for (size_t i = 0; i < HTTP_CONNECTIONS_MAX; i++)
        if (http->connections[i])
            http_connection_close(http->connections[i]);
    event_del(&http->tick);
}
