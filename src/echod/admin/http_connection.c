#include "echod/admin/http_connection.h"

#include "lib/base/clock.h"
#include "lib/base/socket.h"
#include "lib/proto/proxy_header.h"

#include <errno.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* For the whole request, and then for each pause in reading the answer. */
#define REQUEST_TIMEOUT (5 * SECOND)
/* While every place is taken, so that slow clients cannot keep a health probe out. */
#define CROWDED_REQUEST_TIMEOUT (250 * MILLISECOND)
#define CROWDED_ANSWER_TIMEOUT SECOND
#define LIFETIME_MAX (60 * SECOND)

const char *const http_refusal_names[] = { "http_too_large", "http_malformed", "http_timeout" };

enum http_state {
    READING_REQUEST,
    SENDING_ANSWER,
    /* Closing with unread input would reset the client, and cost it the end of the answer. */
    AWAITING_CLOSE,
};

struct http_connection {
    struct http_server *server;
    struct http_connection **place;
    struct event event;
    enum http_state state;
    nanos opened_at;
    nanos waiting_since;
    struct evbuffer *output;
    size_t size;
    char input[2 * HTTP_HEAD_MAX]; /* with room for a PROXY header before the request */
};

static void on_socket(evutil_socket_t fd, short what, void *context);

static bool enter(struct http_connection *connection, int fd, enum http_state state)
{
    if (event_initialized(&connection->event))
        event_del(&connection->event);
    connection->state = state;
    connection->waiting_since = clock_now();
    event_assign(&connection->event, connection->server->base, fd,
                 state == SENDING_ANSWER ? EV_WRITE | EV_PERSIST : EV_READ | EV_PERSIST, on_socket,
                 connection);
    return event_add(&connection->event, NULL) == 0;
}

static bool put_head(struct evbuffer *output, const struct http_request *request,
                     struct http_answer answer)
{
    char date[64];
    struct tm utc;
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime_r(&(time_t){ time(NULL) }, &utc));
    char head[512];
    int size = snprintf(head, sizeof head,
                        "HTTP/1.%d %s\r\nDate: %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                        "Connection: close\r\n%s\r\n",
                        !request->is_version_1_0, answer.status, date,
                        answer.type ? answer.type : "text/plain; charset=utf-8",
                        evbuffer_get_length(output), answer.header ? answer.header : "");
    if (request->method == HTTP_HEAD)
        evbuffer_drain(output, evbuffer_get_length(output));
    return evbuffer_prepend(output, head, (size_t)size) == 0;
}

static struct http_answer refuse(struct http_connection *connection, enum http_verdict verdict)
{
    static const struct {
        const char *status;
        enum http_refusal refusal;
    } refusals[] = {
        [HTTP_MALFORMED] = { "400 Bad Request", REFUSED_HTTP_MALFORMED },
        [HTTP_UNKNOWN_METHOD] = { "501 Not Implemented", REFUSED_HTTP_MALFORMED },
        [HTTP_TOO_LARGE] = { "400 Bad Request", REFUSED_HTTP_TOO_LARGE },
    };
    connection->server->refusals[refusals[verdict].refusal]++;
    evbuffer_add_printf(connection->output, "%s\n", refusals[verdict].status);
    return (struct http_answer){ .status = refusals[verdict].status };
}

/* A balancer may send its PROXY header to the health check too. False: the header is not whole. */
static bool skip_proxy_header(const struct http_connection *connection, int fd, size_t *skipped)
{
    struct proxy_header header = { 0 };
    size_t size = proxy_header_feed(&header, connection->input, connection->size);
    struct address peer;
    const struct http_server *server = connection->server;
    bool is_taken = header.result != PROXY_MALFORMED && address_of_peer(&peer, fd) &&
                    server->trusts_proxy(server->context, &peer);
    *skipped = is_taken ? size : 0;
    return !is_taken || header.result != PROXY_INCOMPLETE;
}

/* This and the two after it return false once the connection is over. */
static bool read_request(struct http_connection *connection, int fd)
{
    ssize_t size = recv(fd, connection->input + connection->size,
                        sizeof connection->input - connection->size, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    connection->size += (size_t)size;

    size_t skipped;
    struct http_request request = { 0 };
    enum http_verdict verdict = HTTP_INCOMPLETE;
    if (skip_proxy_header(connection, fd, &skipped))
        verdict =
            http_request_parse(&request, connection->input + skipped, connection->size - skipped);
    /* A PROXY header shares the buffer, so the buffer can fill before the request is whole. */
    if (verdict == HTTP_INCOMPLETE && connection->size == sizeof connection->input)
        verdict = HTTP_TOO_LARGE;
    if (verdict == HTTP_INCOMPLETE)
        return true;
    const struct http_server *server = connection->server;
    const struct http_answer answer =
        verdict == HTTP_COMPLETE ? server->answer(server->context, &request, connection->output)
                                 : refuse(connection, verdict);
    return put_head(connection->output, &request, answer) && enter(connection, fd, SENDING_ANSWER);
}

static bool send_answer(struct http_connection *connection, int fd)
{
    if (evbuffer_write(connection->output, fd) < 0)
        return errno == EAGAIN;
    connection->waiting_since = clock_now();
    return evbuffer_get_length(connection->output) > 0 ||
           (shutdown(fd, SHUT_WR) == 0 && enter(connection, fd, AWAITING_CLOSE));
}

static bool discard_input(struct http_connection *connection, int fd)
{
    ssize_t size = recv(fd, connection->input, sizeof connection->input, 0);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void on_socket(evutil_socket_t fd, short what, void *context)
{
    static bool (*const handlers[])(struct http_connection *,
                                    int fd) = { [READING_REQUEST] = read_request,
                                                [SENDING_ANSWER] = send_answer,
                                                [AWAITING_CLOSE] = discard_input };
    struct http_connection *connection = context;
    if (!handlers[connection->state](connection, fd))
        http_connection_close(connection);
}

void http_connection_open(struct http_connection **place, struct http_server *server, int fd)
{
    struct http_connection *connection = *place = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return;
    }
    connection->server = server;
    connection->place = place;
    connection->opened_at = clock_now();
    connection->output = evbuffer_new();
    if (!enter(connection, fd, READING_REQUEST) || !connection->output)
        http_connection_close(connection);
}

/* Whether the delay is the daemon's own, for which the client must not be timed out. */
static bool waits_for_server(const struct http_connection *connection)
{
    int fd = event_get_fd(&connection->event);
    return connection->state == SENDING_ANSWER
               ? socket_unacknowledged(fd) == 0
               : connection->state == READING_REQUEST && socket_unread(fd) > 0;
}

void http_connection_check_time(struct http_connection *connection, bool is_crowded)
{
    nanos crowded_timeout =
        connection->state == SENDING_ANSWER ? CROWDED_ANSWER_TIMEOUT : CROWDED_REQUEST_TIMEOUT;
    nanos now = clock_now();
    if (now < connection->waiting_since + (is_crowded ? crowded_timeout : REQUEST_TIMEOUT) &&
        now < connection->opened_at + LIFETIME_MAX)
        return;
    if (waits_for_server(connection))
        return;
    if (connection->state != AWAITING_CLOSE)
        connection->server->refusals[REFUSED_HTTP_TIMEOUT]++;
    http_connection_close(connection);
}

void http_connection_close(struct http_connection *connection)
{
    struct http_server *server = connection->server;
    event_del(&connection->event);
    close(event_get_fd(&connection->event));
    if (connection->output)
        evbuffer_free(connection->output);
    *connection->place = NULL;
    free(connection);
    server->on_close(server);
}
