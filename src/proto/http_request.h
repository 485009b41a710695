/* Reads one HTTP/1 request, as far as a server of three fixed pages needs to. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The head, and then the body as it lies on the wire, may each have HTTP_PART_MAX bytes. */
enum { HTTP_PART_MAX = 8192, HTTP_REQUEST_MAX = 2 * HTTP_PART_MAX };

enum http_verdict {
    HTTP_INCOMPLETE,
    HTTP_COMPLETE,
    HTTP_MALFORMED,
    HTTP_UNKNOWN_METHOD,
    HTTP_HEAD_TOO_LARGE,
    HTTP_BODY_TOO_LARGE,
};

enum http_method { HTTP_GET, HTTP_HEAD, HTTP_OPTIONS, HTTP_POST, HTTP_PUT, HTTP_DELETE };

struct http_request {
    enum http_method method;
    char path[64]; /* without the query; a longer one is cut */
    bool is_version_1_0;
    bool expects_continue; /* The head is whole, and the client waits before it sends the body. */
};

/* Takes all the bytes that have come so far. HTTP_REQUEST_MAX of them always bring a verdict. */
enum http_verdict http_request_parse(struct http_request *, const char *bytes, size_t size);
