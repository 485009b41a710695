/* Writes rows of fields for --status and --clients: a line each as text, or an object each in
 * JSON. Both forms come from the same fields, so they cannot disagree. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/fields.h"

#include <event2/buffer.h>

struct report {
    struct evbuffer *text;
    bool as_json;
    struct error *error; /* told if memory runs out */
    size_t rows;         /* in the current JSON array */
};

/* As text, the line starts with `heading` unless that is NULL. */
void report_row(struct report *, const char *heading, struct fields);

/* As report_row, but in JSON the object stays open for more members. */
void report_open_row(struct report *, const char *heading, struct fields);

/* Brackets and keys around the rows. As text, nothing. */
void report_json(struct report *, const char *json);
