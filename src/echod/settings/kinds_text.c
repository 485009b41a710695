/* The kinds that are one string: text, labels, paths and greetings. */
#include "echod/settings/kinds.h"

#include "lib/base/text.h"
#include "lib/proto/greeting.h"

#include <ctype.h>
#include <string.h>

void kind_write_quoted(const char *text, FILE *file)
{
    bool is_utf8 = text_is_utf8(text, strlen(text));
    fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at == '"' || *at == '\\')
            fprintf(file, "\\%c", *at);
        else if (*at == '\n' || *at == '\r')
            fputs(*at == '\n' ? "\\n" : "\\r", file);
        else if (iscntrl(*at) || (!isascii(*at) && !is_utf8))
            fprintf(file, "\\x%02x", *at);
        else
            fputc(*at, file);
    }
    fputc('"', file);
}

static bool read_text(const struct reading *reading, const char *text, void *value)
{
    size_t length = strlen(text);
    if (length > (size_t)reading->key->max)
        return kind_refuse(reading, text, "use at most %ld bytes", reading->key->max);
    const char *copy = length ? arena_copy_text(reading->arena, text, length) : NULL;
    *(const char **)value = copy;
    return copy || !length || fail_memory(reading->error);
}

static void write_text(const struct key *key, const void *value, FILE *file)
{
    kind_write_quoted(*(const char *const *)value, file);
}

static bool is_no_text(const void *value)
{
    return !*(const char *const *)value;
}

static bool texts_equal(const void *a, const void *b)
{
    return text_equal(*(const char *const *)a, *(const char *const *)b);
}

const struct kind kind_text = { read_text, write_text, is_no_text, texts_equal,
                                .needs_quotes = true };

static bool read_label(const struct reading *reading, const char *text, void *value)
{
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return kind_refuse(reading, text, "use one line without control characters");
    if (!text_is_utf8(text, strlen(text)))
        return kind_refuse(reading, text, "use UTF-8");
    return read_text(reading, text, value);
}

const struct kind kind_label = { read_label, write_text, is_no_text, texts_equal,
                                 .needs_quotes = true };

static bool read_path(const struct reading *reading, const char *text, void *value)
{
    if (!*text || *text == '/')
        return read_text(reading, text, value);
    char absolute[2 * PATH_MAX];
    snprintf(absolute, sizeof absolute, "%s/%s", reading->folder, text);
    return read_text(reading, absolute, value);
}

const struct kind kind_path = { read_path, write_text, is_no_text, texts_equal,
                                .needs_quotes = true };

static bool read_greeting(const struct reading *reading, const char *text, void *value)
{
    char advice[GREETING_ADVICE_SIZE];
    const char *remedy = greeting_check(text, advice);
    if (remedy)
        return kind_refuse(reading, text, "%s", remedy);
    struct greeting *greeting = value;
    return read_text(reading, text, &greeting->template) &&
           (!greeting->template || greeting_detect_json(greeting) || fail_memory(reading->error));
}

/* A struct greeting starts with its text, so the functions for text serve it too. */
const struct kind kind_greeting = { read_greeting, write_text, is_no_text, texts_equal,
                                    .needs_quotes = true };
