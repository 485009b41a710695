#include "daemon/routes.h"

#include "daemon/events.h"
#include "daemon/metrics.h"

#include <string.h>

#define STALL_LIMIT (5 * SECOND)

struct answer {
    int status;
    const char *text; /* NULL: the body is written already */
};

static struct answer route(struct daemon *daemon, struct evhttp_request *request)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    /* HAProxy's checks use OPTIONS unless they are told otherwise. */
    if (!(evhttp_request_get_command(request) &
          (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS))) {
        evhttp_add_header(headers, "Allow", "GET, HEAD, OPTIONS");
        return (struct answer){ HTTP_BADMETHOD, "use GET" };
    }
    if (text_equal(path, "/metrics")) {
        metrics_write(daemon, evhttp_request_get_output_buffer(request));
        return (struct answer){ HTTP_OK, NULL };
    }
    bool asks_if_ready = text_equal(path, "/readyz");
    if (!asks_if_ready && !text_equal(path, "/healthz"))
        return (struct answer){ HTTP_NOTFOUND, "use /metrics, /healthz or /readyz" };
    if (asks_if_ready && daemon->is_stopping)
        return (struct answer){ HTTP_SERVUNAVAIL, "stopping" };
    if (events_longest_stall(daemon) > STALL_LIMIT)
        return (struct answer){ HTTP_SERVUNAVAIL, "a thread is stuck" };
    return (struct answer){ HTTP_OK, "ok" };
}

void routes_answer(struct evhttp_request *request, void *daemon)
{
    const struct answer answer = route(daemon, request);
    struct evbuffer *body = evhttp_request_get_output_buffer(request);
    if (answer.text)
        evbuffer_add_printf(body, "%s\n", answer.text);
    /* libevent 2.1 would send the body for HEAD too. */
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      answer.text ? "text/plain; charset=utf-8"
                                  : "text/plain; version=0.0.4; charset=utf-8");
    evhttp_send_reply(request, answer.status, NULL, NULL);
}
