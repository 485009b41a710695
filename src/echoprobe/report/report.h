/* The result of a run, as one JSON object, and the events on the way to it. The text is made from
 * these objects, so the two cannot disagree. For the main thread. */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/options.h"

#include <jansson.h>
#include <stdatomic.h>

typedef void event_printer(const char *name, const json_t *event, const json_t *result);

struct report {
    const struct probe_options *options;
    atomic_bool *is_interrupted; /* It is set once nobody reads the output. */
    event_printer *print_event;
    json_t *result;
    bool has_summary; /* The command sets it once it has more to say than the verdict. */
    nanos progress_shown_at;
};

/* Takes the value. One that is NULL, for lack of memory, is left out. */
void report_set(struct report *, const char *key, json_t *value);
void report_text(struct report *, const char *key, const char *);
void report_count(struct report *, const char *key, uint64_t);
void report_number(struct report *, const char *key, double);

/* Shows the event at once, as text or as a line of --json-lines, and takes the object. If the
 * result has an array named `list`, the event is added to that too. */
void report_event(struct report *, const char *name, const char *list, json_t *event);

/* Says that echoprobe's own `limit`, and not the path, shaped the result. */
void report_note(struct report *, const char *limit, const char *format, ...) PRINTF_LIKE(3, 4);

/* A line that rewrites itself, twice a second at most, and only on a terminal. */
void report_progress(struct report *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the result and the verdict, and frees the result. */
void report_finish(struct report *, const struct problem *verdict,
                   void (*print_summary)(const json_t *));

/* For the printers. A member that is missing gives "" or 0. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

/* The UTC time of so long ago. */
json_t *report_time(nanos ago);

static inline double milliseconds(double nanoseconds)
{
    return nanoseconds / MILLISECOND;
}
