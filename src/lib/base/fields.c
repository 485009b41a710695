#include "lib/base/fields.h"

#include "lib/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Room for the longest field, and for the end of the line after it. */
enum { FIELD_ROOM = FIELD_LONG_TEXT_MAX + 128 };

static struct field text_of_kind(const char *key, enum field_kind kind, const char *text)
{
    return (struct field){ .key = key, .kind = text ? kind : VALUE_ABSENT, .text = text };
}

struct field field_text(const char *key, const char *text)
{
    return text_of_kind(key, VALUE_TEXT, text);
}

struct field field_quoted_text(const char *key, const char *text)
{
    return text_of_kind(key, VALUE_QUOTED_TEXT, text);
}

struct field field_long_text(const char *key, const char *text)
{
    return text_of_kind(key, VALUE_LONG_TEXT, text);
}

struct field field_address(const char *key, const struct address *address)
{
    return (struct field){ .key = key, .kind = VALUE_ADDRESS, .address = address };
}

struct field field_number(const char *key, uint64_t number)
{
    return (struct field){ .key = key, .kind = VALUE_NUMBER, .number = number };
}

struct field field_decimal(const char *key, double decimal, int places)
{
    return (
        struct field){ .key = key, .kind = VALUE_DECIMAL, .places = places, .decimal = decimal };
}

struct field field_flag(const char *key, bool is_set)
{
    return (struct field){ .key = key, .kind = VALUE_FLAG, .number = is_set };
}

struct field field_boolean(const char *key, bool is_true)
{
    return (struct field){ .key = key, .kind = VALUE_BOOLEAN, .number = is_true };
}

struct field field_if(bool condition, struct field field)
{
    return condition ? field : (struct field){ .kind = VALUE_ABSENT };
}

struct field field_errno(void)
{
    return field_quoted_text("cause", strerror(errno));
}

void line_printf(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->bytes + line->size, sizeof line->bytes - line->size, format, arguments);
    va_end(arguments);
    line->size += strlen(line->bytes + line->size);
}

static bool is_printable(unsigned char byte)
{
    return byte >= ' ' && byte <= '~';
}

static bool needs_quotes(const char *text, size_t limit)
{
    for (const char *at = text; *at; at++)
        if (!is_printable((unsigned char)*at) || strchr(" \"\\=", *at))
            return true;
    return !*text || strlen(text) >= limit;
}

static size_t escape_text(char out[static ESCAPE_SIZE], unsigned char byte)
{
    if (!is_printable(byte))
        return (size_t)snprintf(out, ESCAPE_SIZE, "\\x%02x", byte);
    return text_escape_json(out, byte, false);
}

static void add_quoted(struct line *line, const char *text, size_t limit, bool is_json)
{
    bool keeps_utf8 = is_json && text_is_utf8(text, strlen(text));
    size_t cut_at = line->size + limit - ESCAPE_SIZE - strlen("...\"");
    line->bytes[line->size++] = '"';
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (line->size >= cut_at && !(keeps_utf8 && text_continues_utf8(byte)))
            break;
        char *out = line->bytes + line->size;
        line->size += is_json ? text_escape_json(out, byte, keeps_utf8) : escape_text(out, byte);
    }
    line_printf(line, "%s\"", *text ? "..." : "");
}

static void add_string(struct line *line, const char *text, enum field_kind kind, bool is_json)
{
    size_t limit = kind == VALUE_LONG_TEXT ? FIELD_LONG_TEXT_MAX : FIELD_TEXT_MAX;
    if (is_json || kind == VALUE_QUOTED_TEXT || needs_quotes(text, limit))
        add_quoted(line, text, limit, is_json);
    else
        line_printf(line, "%s", text);
}

static void add_value(struct line *line, const struct field *field, bool is_json)
{
    switch (field->kind) {
    case VALUE_NUMBER:
        line_printf(line, "%" PRIu64, field->number);
        break;
    case VALUE_DECIMAL:
        line_printf(line, "%.*f", field->places, field->decimal);
        break;
    case VALUE_FLAG:
    case VALUE_BOOLEAN:
        line_printf(line, field->number ? "true" : "false");
        break;
    case VALUE_ADDRESS:
        add_string(line, ADDRESS_TEXT(field->address), VALUE_TEXT, is_json);
        break;
    default:
        add_string(line, field->text, field->kind, is_json);
    }
}

static void add_fields(struct line *line, struct fields fields, bool is_json)
{
    for (size_t i = 0; i < fields.count; i++) {
        const struct field *field = &fields.items[i];
        bool is_left_out = field->kind == VALUE_ABSENT ||
                           (field->kind == VALUE_FLAG && !field->number && !is_json);
        if (is_left_out || line->size + FIELD_ROOM > sizeof line->bytes)
            continue;
        if (is_json)
            line_printf(line, "%s\"%s\":", line->bytes[line->size - 1] == '{' ? "" : ",",
                        field->key);
        else
            line_printf(line, "%s%s=", line->size == 0 ? "" : " ", field->key);
        add_value(line, field, is_json);
    }
}

void line_add_text_fields(struct line *line, struct fields fields)
{
    add_fields(line, fields, false);
}

void line_add_json_members(struct line *line, struct fields fields)
{
    add_fields(line, fields, true);
}
