/* Reads the head of an HTTP/1 request, as far as a server of a few fixed pages needs to. No page
 * takes a body, so whatever follows the head is ignored. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { HTTP_HEAD_MAX = 8192 };

enum http_verdict {
    HTTP_INCOMPLETE,
    HTTP_COMPLETE,
    HTTP_MALFORMED,
    HTTP_UNKNOWN_METHOD,
    HTTP_TOO_LARGE,
};

enum http_method { HTTP_GET, HTTP_HEAD, HTTP_OPTIONS, HTTP_POST, HTTP_PUT, HTTP_DELETE };

struct http_request {
    enum http_method method;
    char path[64]; /* without the query; a longer one is cut */
    bool is_version_1_0;
};

/* Takes all the bytes that have come so far. HTTP_HEAD_MAX of them always bring a verdict. */
enum http_verdict http_request_parse(struct http_request *, const char *bytes, size_t size);
