/* Named values, written as key=value text or as the members of a JSON object. The log, --status
 * and --clients all use these, so that text from outside is escaped in one place. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum field_kind {
    VALUE_ABSENT, /* the field is left out */
    VALUE_TEXT,
    VALUE_QUOTED_TEXT,
    VALUE_LONG_TEXT,
    VALUE_ADDRESS,
    VALUE_NUMBER,
    VALUE_DECIMAL,
    VALUE_FLAG,
    VALUE_BOOLEAN,
};

/* A field points at its text or address, and copies neither. */
struct field {
    const char *key;
    enum field_kind kind;
    int places; /* after the point of a decimal */
    union {
        const char *text;
        const struct address *address;
        uint64_t number;
        double decimal;
    };
};

struct fields {
    const struct field *items;
    size_t count;
};

/* Any number of fields, or none. Valid until the end of the enclosing block. */
#define FIELD_ARRAY(...) ((const struct field[]){ { 0 }, __VA_ARGS__ })
#define FIELDS(...)                                                                                \
    ((struct fields){ FIELD_ARRAY(__VA_ARGS__), COUNT_OF(FIELD_ARRAY(__VA_ARGS__)) })

/* Longer text is cut, and ends in three dots. */
enum { FIELD_TEXT_MAX = 1024, FIELD_LONG_TEXT_MAX = 3072 };

/* NULL text leaves the field out. field_quoted_text always quotes; the others only if they must. */
struct field field_text(const char *key, const char *text);
struct field field_quoted_text(const char *key, const char *text);
struct field field_long_text(const char *key, const char *text);

struct field field_address(const char *key, const struct address *);
struct field field_number(const char *key, uint64_t);
struct field field_decimal(const char *key, double, int places);

/* As text, a flag is key=true or is left out. In JSON it is true or false. */
struct field field_flag(const char *key, bool);
/* A boolean is true or false in both formats. */
struct field field_boolean(const char *key, bool);

/* The field if the condition holds, and otherwise none. */
struct field field_if(bool condition, struct field);

/* cause="…", with the text of errno. */
struct field field_errno(void);

/* Starts with a size of 0. The bytes are always a string. */
struct line {
    size_t size;
    char bytes[16 * 1024];
};

/* For echod's own text, which is not escaped. */
void line_printf(struct line *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Each adds a separator first where one is needed, and leaves out a field that might not fit. */
void line_add_text_fields(struct line *, struct fields);
void line_add_json_members(struct line *, struct fields);
