/* The result of a run, as one JSON object, and the events on the way to it. The text is made from
 * these objects, so the two cannot disagree. For the main thread. */
#pragma once

#include "echoprobe/net/target.h"

#include <jansson.h>

enum { EXIT_BAD_ECHO = 1, EXIT_NO_CONNECTION = 2 };

typedef void event_printer(const char *name, const json_t *event, const json_t *result);

struct run {
    const struct probe_options *options;
    struct target *target;
    atomic_bool *is_interrupted; /* by a signal, or because nobody reads the output */
    event_printer *print_event;
    json_t *result;
    struct problem problem;
    bool has_summary; /* The command sets it once it has more to say than the problem. */
    nanos progress_shown_at;
};

/* Takes the value. One that is NULL, for lack of memory, is left out. */
void report_set(struct run *, const char *key, json_t *value);
void report_text(struct run *, const char *key, const char *);
void report_count(struct run *, const char *key, uint64_t);
void report_number(struct run *, const char *key, double);

/* Shows the event at once, as text or as a line of --json-lines. It does not take the object. */
void report_event(struct run *, const char *name, json_t *event);

/* Says that echoprobe's own `limit`, and not the path, shaped the result. */
void report_note(struct run *, const char *limit, const char *format, ...) PRINTF_LIKE(3, 4);

/* The note for the pauses of an awake_clock, if it had any. */
void report_pause(struct run *, nanos paused);

/* Fails the run for a threshold. Each further one is added to the message. */
void report_threshold(struct run *, const char *format, ...) PRINTF_LIKE(2, 3);

/* A line that rewrites itself, twice a second at most, and only on a terminal. */
void report_progress(struct run *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Prints the result and any problem, and frees the result. Returns the exit status. */
int report_finish(struct run *, void (*print_summary)(const json_t *));

/* For the printers. A member that is missing gives "" or 0. */
const char *text_at(const json_t *object, const char *key);
double number_at(const json_t *object, const char *key);

static inline double milliseconds(double nanoseconds)
{
    return nanoseconds / MILLISECOND;
}
