#include "lib/proto/http_request.h"

#include "lib/base/macros.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct reader {
    const char *next;
    const char *end;
    char line[HTTP_HEAD_MAX + 1];
};

/* Copies the next line without its ending. False: it is not whole yet. */
static bool read_line(struct reader *reader)
{
    const char *newline = memchr(reader->next, '\n', (size_t)(reader->end - reader->next));
    if (!newline)
        return false;
    size_t length = (size_t)(newline - reader->next);
    length -= length > 0 && newline[-1] == '\r';
    memcpy(reader->line, reader->next, length);
    reader->line[length] = '\0';
    reader->next = newline + 1;
    return true;
}

/* A client that thinks it talks to a proxy sends a whole URL. */
static const char *skip_authority(const char *target)
{
    const char *scheme_end = *target == '/' ? NULL : strstr(target, "://");
    return scheme_end ? strchrnul(scheme_end + strlen("://"), '/') : target;
}

static enum http_verdict parse_request_line(struct http_request *request, char *line)
{
    static const char *const methods[] = { "GET", "HEAD", "OPTIONS", "POST", "PUT", "DELETE" };
    char *version = text_trim(line);
    const char *method = strsep(&version, " ");
    const char *target = strsep(&version, " ");
    if (!version || strncmp(version, "HTTP/1.", strlen("HTTP/1.")) != 0)
        return HTTP_MALFORMED;
    request->is_version_1_0 = strcmp(version, "HTTP/1.0") == 0;
    const char *path = skip_authority(target);
    snprintf(request->path, sizeof request->path, "%.*s", (int)strcspn(path, "?#"), path);
    for (request->method = 0; request->method < COUNT_OF(methods); request->method++)
        if (strcmp(method, methods[request->method]) == 0)
            return HTTP_COMPLETE;
    request->method = HTTP_GET;
    return HTTP_UNKNOWN_METHOD;
}

static enum http_verdict parse_head(struct http_request *request, struct reader *reader)
{
    do {
        if (!read_line(reader))
            return HTTP_INCOMPLETE;
    } while (!*reader->line);
    enum http_verdict verdict = parse_request_line(request, reader->line);
    while (verdict == HTTP_COMPLETE) {
        if (!read_line(reader))
            return HTTP_INCOMPLETE;
        if (!*reader->line)
            break;
        /* An indented line continues the header before it. */
        if (!isblank((unsigned char)*reader->line) && !strchr(reader->line, ':'))
            verdict = HTTP_MALFORMED;
    }
    return verdict;
}

enum http_verdict http_request_parse(struct http_request *request, const char *bytes, size_t size)
{
    *request = (struct http_request){ 0 };
    struct reader reader = { .next = bytes, .end = bytes + MIN(size, HTTP_HEAD_MAX) };
    enum http_verdict verdict = parse_head(request, &reader);
    return verdict == HTTP_INCOMPLETE && size >= HTTP_HEAD_MAX ? HTTP_TOO_LARGE : verdict;
}
