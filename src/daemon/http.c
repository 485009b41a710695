#include "daemon/http.h"

#include "accept/binder.h"
#include "base/log.h"
#include "settings/place.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>

enum { VISITS_MAX = 32, REQUEST_MAX = 8192, INPUT_MAX = 2 * REQUEST_MAX, BACKLOG = 128 };

#define VISIT_TIMEOUT (5 * SECOND)
/* While every place is taken, so that slow clients cannot keep a health probe out. */
#define CROWDED_VISIT_TIMEOUT (250 * MILLISECOND)
#define TIDY_INTERVAL (100 * MILLISECOND)

const char *const http_refusal_names[] = { "http_too_large", "http_malformed", "http_timeout" };

/* One connection, which carries one request. */
struct visit {
    struct http *http;
    struct bufferevent *stream;           /* NULL: this place is free */
    struct evhttp_connection *connection; /* NULL: evhttp is still setting it up */
    nanos began_at;
    size_t received;
    bool is_answered;
};

struct door {
    struct listen_socket *socket;
    struct evconnlistener *listener;
};

struct http {
    struct evhttp *server;
    struct door doors[HOSTS_MAX];
    size_t door_count;
    struct address tried;
    struct event *tidy;
    struct visit visits[VISITS_MAX];
    size_t visit_count;
    uint64_t refusals[HTTP_REFUSAL_COUNT];
    http_handler *handler;
    void *context;
};

static void set_doors_open(const struct http *http, bool are_open)
{
    for (size_t i = 0; i < http->door_count; i++)
        (are_open ? evconnlistener_enable : evconnlistener_disable)(http->doors[i].listener);
}

static void end_visit(struct evhttp_connection *connection, void *context)
{
    struct visit *visit = context;
    visit->stream = NULL;
    visit->connection = NULL;
    if (visit->http->visit_count-- == VISITS_MAX)
        set_doors_open(visit->http, true);
}

/* libevent 2.1 shows a connection before its first request only as its stream's argument. */
static void find_connection(struct visit *visit)
{
    struct bufferevent *stream = visit->stream;
    void *connection;
    bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
    visit->connection = connection;
    if (connection)
        evhttp_connection_set_closecb(connection, end_visit, visit);
    else
        end_visit(NULL, visit);
    bufferevent_decref(stream);
}

/* evhttp has no limit for the line that gives a chunk's size, and spins on a full buffer. */
static bool is_choked(const struct visit *visit)
{
    return !visit->is_answered &&
           evbuffer_get_length(bufferevent_get_input(visit->stream)) >= INPUT_MAX;
}

static void on_tidy(evutil_socket_t fd, short what, void *context)
{
    struct http *http = context;
    nanos cutoff =
        clock_now() - (http->visit_count == VISITS_MAX ? CROWDED_VISIT_TIMEOUT : VISIT_TIMEOUT);
    for (struct visit *visit = http->visits; visit < http->visits + VISITS_MAX; visit++) {
        if (visit->stream && !visit->connection)
            find_connection(visit);
        if (visit->connection && is_choked(visit)) {
            http->refusals[HTTP_TOO_LARGE]++;
            evhttp_connection_free(visit->connection);
        } else if (visit->connection && visit->began_at < cutoff &&
                   (!visit->is_answered || visit->began_at < clock_now() - VISIT_TIMEOUT)) {
            http->refusals[HTTP_TOO_SLOW]++;
            evhttp_connection_free(visit->connection);
        }
    }
    set_doors_open(http, http->visit_count < VISITS_MAX);
    const struct timeval interval = clock_timeval(TIDY_INTERVAL);
    if (http->visit_count > 0)
        evtimer_add(http->tidy, &interval);
}

static void count_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *context)
{
    struct visit *visit = context;
    visit->received += info->n_added;
    if (evbuffer_get_length(input) >= INPUT_MAX)
        event_active(visit->http->tidy, EV_TIMEOUT, 0);
}

/* evhttp refuses a bad request by itself, and its answer is the only sign of that. */
static void note_answer(struct evbuffer *output, const struct evbuffer_cb_info *info, void *context)
{
    struct visit *visit = context;
    if (visit->is_answered || info->n_added == 0 ||
        evbuffer_search(output, " 100 Continue", 13, NULL).pos >= 0)
        return;
    visit->is_answered = true;
    if (evbuffer_search(output, " 413 ", 5, NULL).pos >= 0 || visit->received > REQUEST_MAX)
        visit->http->refusals[HTTP_TOO_LARGE]++;
    else
        visit->http->refusals[HTTP_MALFORMED]++;
}

static struct bufferevent *begin_visit(struct event_base *base, void *context)
{
    struct http *http = context;
    struct visit *visit = http->visits;
    while (visit < http->visits + VISITS_MAX && visit->stream)
        visit++;
    struct bufferevent *stream =
        visit < http->visits + VISITS_MAX ? bufferevent_socket_new(base, -1, 0) : NULL;
    if (!stream) {
        /* A door has woken from its rest too early. evhttp's own time-out covers this one. */
        set_doors_open(http, false);
        event_active(http->tidy, EV_TIMEOUT, 0);
        return NULL;
    }
    *visit = (struct visit){ .http = http, .stream = stream, .began_at = clock_now() };
    evbuffer_add_cb(bufferevent_get_input(stream), count_input, visit);
    evbuffer_add_cb(bufferevent_get_output(stream), note_answer, visit);
    /* Whatever follows a request would pile up unread while a slow client takes its answer. */
    bufferevent_setwatermark(stream, EV_READ, 0, INPUT_MAX);
    bufferevent_incref(stream);
    event_active(http->tidy, EV_TIMEOUT, 0);
    if (++http->visit_count == VISITS_MAX)
        set_doors_open(http, false);
    return stream;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct http *http = context;
    for (struct visit *visit = http->visits; visit < http->visits + VISITS_MAX; visit++)
        if (visit->connection == evhttp_request_get_connection(request))
            visit->is_answered = true;
    /* evhttp would promise keep-alive to an HTTP/1.0 client that asks for it. */
    evhttp_remove_header(evhttp_request_get_input_headers(request), "Connection");
    evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    http->handler(request, http->context);
}

static void on_rested(evutil_socket_t fd, short what, void *listener)
{
    evconnlistener_enable(listener);
}

/* Out of descriptors, the listener would otherwise spin. */
static void rest(struct evconnlistener *listener, void *server)
{
    const struct timeval interval = clock_timeval(TIDY_INTERVAL);
    if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_rested, listener,
                        &interval) == 0)
        evconnlistener_disable(listener);
}

static bool open_door(void *context, struct address address)
{
    struct http *http = context;
    address.port = http->tried.port;
    http->tried = address;
    struct listen_socket *socket = listen_socket_open(&address, PROTOCOL_TCP, BACKLOG, false);
    if (!socket)
        return false;
    struct evconnlistener *listener = evconnlistener_new(event_get_base(http->tidy), NULL, NULL,
                                                         LEV_OPT_CLOSE_ON_EXEC, 0, socket->fd);
    if (listener && evhttp_bind_listener(http->server, listener)) {
        evconnlistener_set_error_cb(listener, rest);
        http->doors[http->door_count++] = (struct door){ socket, listener };
        http->tried.port = socket->address.port;
        return true;
    }
    if (listener)
        evconnlistener_free(listener);
    listen_socket_release(socket);
    errno = ENOMEM;
    return false;
}

static void set_limits(struct http *http)
{
    evhttp_set_allowed_methods(http->server, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS |
                                                 EVHTTP_REQ_POST | EVHTTP_REQ_PUT |
                                                 EVHTTP_REQ_DELETE);
    evhttp_set_max_headers_size(http->server, REQUEST_MAX);
    evhttp_set_max_body_size(http->server, REQUEST_MAX);
    evhttp_set_timeout(http->server, 2 * VISIT_TIMEOUT / SECOND);
    evhttp_set_bevcb(http->server, begin_visit, http);
    evhttp_set_gencb(http->server, on_request, http);
}

struct http *http_open(struct event_base *base, const struct settings *settings,
                       http_handler *handler, void *context, struct error *error)
{
    struct http *http = malloc(sizeof *http);
    if (http)
        *http = (struct http){ .server = evhttp_new(base),
                               .tried.port = (uint16_t)settings->metrics_port,
                               .tidy = evtimer_new(base, on_tidy, http),
                               .handler = handler,
                               .context = context };
    if (!http || !http->server || !http->tidy) {
        fail_memory(error);
    } else if (!binder_each_host(&settings->metrics_address, open_door, http)) {
        fail_with_remedy(error, "check metrics_address and metrics_port", "%s: cannot listen on %s",
                         PLACE_OF(&settings->top, "metrics_port"), ADDRESS_TEXT(&http->tried));
    } else {
        set_limits(http);
        return http;
    }
    http_close(http);
    return NULL;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    /* evhttp frees the listeners before the connections, whose end would open them again. */
    size_t door_count = http->door_count;
    http->door_count = 0;
    if (http->server)
        evhttp_free(http->server);
    for (size_t i = 0; i < door_count; i++)
        listen_socket_release(http->doors[i].socket);
    if (http->tidy)
        event_free(http->tidy);
    free(http);
}

void http_log_addresses(const struct http *http)
{
    for (size_t i = 0; i < http->door_count; i++)
        log_info("serving metrics address=%s", ADDRESS_TEXT(&http->doors[i].socket->address));
}

uint64_t http_refusals(const struct http *http, enum http_refusal refusal)
{
    return http->refusals[refusal];
}
