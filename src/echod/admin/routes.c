#include "echod/admin/routes.h"

#include "echod/admin/health.h"
#include "echod/admin/metrics.h"

#define STALL_LIMIT (5 * SECOND)
#define UNAVAILABLE "503 Service Unavailable"

static struct http_answer say(struct evbuffer *body, const char *status, const char *text)
{
    evbuffer_drain(body, evbuffer_get_length(body));
    evbuffer_add_printf(body, "%s\n", text);
    return (struct http_answer){ .status = status };
}

static struct http_answer answer_metrics(struct daemon *daemon, struct evbuffer *body)
{
    if (!metrics_write(daemon, body))
        return say(body, UNAVAILABLE, "out of memory");
    return (struct http_answer){ .status = "200 OK",
                                 .type = "text/plain; version=0.0.4; charset=utf-8" };
}

static struct http_answer answer_health(struct daemon *daemon, struct evbuffer *body)
{
    return health_longest_stall(daemon) > STALL_LIMIT ? say(body, UNAVAILABLE, "a thread is stuck")
                                                      : say(body, "200 OK", "ok");
}

static struct http_answer answer_readiness(struct daemon *daemon, struct evbuffer *body)
{
    return daemon->is_stopping ? say(body, UNAVAILABLE, "stopping") : answer_health(daemon, body);
}

static const struct {
    const char *path;
    struct http_answer (*answer)(struct daemon *, struct evbuffer *body);
} routes[] = {
    { "/metrics", answer_metrics },
    { "/healthz", answer_health },
    { "/readyz", answer_readiness },
};

struct http_answer routes_answer(void *daemon, const struct http_request *request,
                                 struct evbuffer *body)
{
    /* HAProxy's checks use OPTIONS unless they are told otherwise. */
    if (request->method != HTTP_GET && request->method != HTTP_HEAD &&
        request->method != HTTP_OPTIONS) {
        struct http_answer answer = say(body, "405 Method Not Allowed", "use GET");
        answer.header = "Allow: GET, HEAD, OPTIONS\r\n";
        return answer;
    }
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (text_equal(request->path, routes[i].path))
            return routes[i].answer(daemon, body);
    return say(body, "404 Not Found", "use /metrics, /healthz or /readyz");
}

bool routes_trust_proxy(void *daemon, const struct address *peer)
{
    const struct settings *settings = ((const struct daemon *)daemon)->listener_set->settings;
    for (size_t i = 0; i < settings->listener_count; i++)
        if (settings->listeners[i].proxy_protocol &&
            networks_contain(&settings->listeners[i].proxy_trusted.networks, peer))
            return true;
    return false;
}
