#include "proto/http_request.h"

#include "base/macros.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct reader {
    const char *next;
    const char *end;
    char line[HTTP_PART_MAX + 1];
    bool is_chunked;
    unsigned long long body_size;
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

static bool parse_header(struct reader *reader, bool *expects_continue)
{
    /* An indented line continues the header before it. */
    if (isblank((unsigned char)*reader->line))
        return true;
    char *value = reader->line;
    const char *name = strsep(&value, ":");
    if (!value)
        return false;
    value = text_trim(value);
    if (strcasecmp(name, "Transfer-Encoding") == 0)
        reader->is_chunked = strcasecmp(value, "chunked") == 0;
    if (strcasecmp(name, "Expect") == 0)
        *expects_continue = strcasecmp(value, "100-continue") == 0;
    if (strcasecmp(name, "Content-Length") != 0)
        return true;
    char *end;
    reader->body_size = strtoull(value, &end, 10);
    return isdigit((unsigned char)*value) && !*end;
}

static enum http_verdict parse_head(struct http_request *request, struct reader *reader)
{
    do {
        if (!read_line(reader))
            return HTTP_INCOMPLETE;
    } while (!*reader->line);
    enum http_verdict verdict = parse_request_line(request, reader->line);
    bool expects_continue = false;
    while (verdict == HTTP_COMPLETE) {
        if (!read_line(reader))
            return HTTP_INCOMPLETE;
        if (!*reader->line)
            break;
        if (!parse_header(reader, &expects_continue))
            verdict = HTTP_MALFORMED;
    }
    request->expects_continue = expects_continue && !request->is_version_1_0;
    return verdict;
}

static enum http_verdict skip_bytes(struct reader *reader, unsigned long long size)
{
    if (size > HTTP_PART_MAX)
        return HTTP_BODY_TOO_LARGE;
    if (size > (size_t)(reader->end - reader->next))
        return HTTP_INCOMPLETE;
    reader->next += size;
    return HTTP_COMPLETE;
}

static enum http_verdict skip_chunks(struct reader *reader)
{
    bool is_in_trailer = false;
    while (read_line(reader)) {
        if (is_in_trailer && !*reader->line)
            return HTTP_COMPLETE;
        /* The line ending after a chunk's data reads as an empty line. */
        if (is_in_trailer || !*reader->line)
            continue;
        if (!isxdigit((unsigned char)*reader->line))
            return HTTP_MALFORMED;
        unsigned long long size = strtoull(reader->line, NULL, 16);
        enum http_verdict verdict = skip_bytes(reader, size);
        if (verdict != HTTP_COMPLETE)
            return verdict;
        is_in_trailer = size == 0;
    }
    return HTTP_INCOMPLETE;
}

enum http_verdict http_request_parse(struct http_request *request, const char *bytes, size_t size)
{
    *request = (struct http_request){ 0 };
    struct reader reader = { .next = bytes, .end = bytes + MIN(size, HTTP_PART_MAX) };
    enum http_verdict verdict = parse_head(request, &reader);
    if (verdict != HTTP_COMPLETE)
        return verdict == HTTP_INCOMPLETE && size >= HTTP_PART_MAX ? HTTP_HEAD_TOO_LARGE : verdict;

    size_t left = size - (size_t)(reader.next - bytes);
    reader.end = reader.next + MIN(left, HTTP_PART_MAX);
    verdict = reader.is_chunked ? skip_chunks(&reader) : skip_bytes(&reader, reader.body_size);
    return verdict == HTTP_INCOMPLETE && left >= HTTP_PART_MAX ? HTTP_BODY_TOO_LARGE : verdict;
}
