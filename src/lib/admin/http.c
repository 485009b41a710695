#include "lib/admin/http.h"

#include "lib/base/text.h"
#include "lib/proto/http_request.h"
#include "lib/proto/proxy_header.h"

#include <stdio.h>
#include <time.h>

struct response {
    const char *status;
    const char *text;   /* a line that replaces the body; NULL: the page has written it */
    const char *type;   /* NULL: plain text */
    const char *header; /* one more line with its CRLF, or NULL */
};

static void respond(struct caller *caller, const struct http_request *request,
                    struct response response)
{
    struct evbuffer *body = caller->answer;
    if (response.text) {
        evbuffer_drain(body, evbuffer_get_length(body));
        evbuffer_add_printf(body, "%s\n", response.text);
    }
    char date[64];
    struct tm utc;
    strftime(date, sizeof date, "%a, %d %b %Y %T GMT", gmtime_r(&(time_t){ time(NULL) }, &utc));
    char head[512];
    snprintf(head, sizeof head,
             "HTTP/1.%d %s\r\nDate: %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
             "Connection: close\r\n%s\r\n",
             !request->is_version_1_0, response.status, date,
             response.type ? response.type : "text/plain; charset=utf-8", evbuffer_get_length(body),
             response.header ? response.header : "");
    if (request->method == HTTP_HEAD)
        evbuffer_drain(body, evbuffer_get_length(body));
    caller_answer(caller, head);
}

static struct response serve(const struct http_server *http, const struct http_request *request,
                             struct evbuffer *body)
{
    /* HAProxy's checks use OPTIONS unless they are told otherwise. */
    if (request->method != HTTP_GET && request->method != HTTP_HEAD &&
        request->method != HTTP_OPTIONS)
        return (struct response){ .status = "405 Method Not Allowed",
                                  .text = "use GET",
                                  .header = "Allow: GET, HEAD, OPTIONS\r\n" };
    const struct http_page *page = http->pages;
    while (page->path && !text_equal(request->path, page->path))
        page++;
    if (!page->path)
        return (struct response){ .status = "404 Not Found", .text = http->not_found };
    const char *trouble = page->write(http->context, body);
    return trouble ? (struct response){ .status = "503 Service Unavailable", .text = trouble }
                   : (struct response){ .status = "200 OK", .type = page->type };
}

static struct response refuse(struct http_server *http, enum http_verdict verdict)
{
    ++*(verdict == HTTP_TOO_LARGE ? &http->too_large : &http->malformed);
    const char *status = verdict == HTTP_UNKNOWN_METHOD ? "501 Not Implemented" : "400 Bad Request";
    return (struct response){ .status = status, .text = status };
}

/* A balancer may send its PROXY header to the health check too. False: the header is not whole. */
static bool skip_proxy_header(const struct http_server *http, const struct caller *caller,
                              size_t *skipped)
{
    struct proxy_header header = { 0 };
    size_t size = proxy_header_feed(&header, caller->request, caller->size);
    struct address peer;
    bool is_taken = header.result != PROXY_MALFORMED && http->trusts_proxy &&
                    address_of_peer(&peer, caller->fd) && http->trusts_proxy(http->context, &peer);
    *skipped = is_taken ? size : 0;
    return !is_taken || header.result != PROXY_INCOMPLETE;
}

static void take_request(struct caller *caller)
{
    struct http_server *http = (struct http_server *)caller->server;
    size_t skipped;
    struct http_request request = { 0 };
    enum http_verdict verdict = HTTP_INCOMPLETE;
    if (skip_proxy_header(http, caller, &skipped))
        verdict = http_request_parse(&request, caller->request + skipped, caller->size - skipped);
    /* A PROXY header shares the buffer, so the buffer can fill before the request is whole. */
    if (verdict == HTTP_INCOMPLETE && caller->size == sizeof caller->request)
        verdict = HTTP_TOO_LARGE;
    if (verdict != HTTP_INCOMPLETE)
        respond(caller, &request,
                verdict == HTTP_COMPLETE ? serve(http, &request, caller->answer)
                                         : refuse(http, verdict));
}

const struct admin_protocol http_protocol = { .callers_max = HTTP_CALLERS_MAX,
                                              .take_request = take_request };
