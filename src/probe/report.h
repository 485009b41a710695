/* The result of a run: as text while it goes, or as one JSON object at its end. */
#pragma once

#include "probe/driver.h"

#include <jansson.h>

struct report {
    bool is_json;
    atomic_bool *is_interrupted; /* set once nobody reads the text */
    json_t *figures;
    struct problem problem;
};

/* Only without --json. */
void report_say(const struct report *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes the value. One that is NULL, for lack of memory, is left out. */
void report_set(struct report *, const char *key, json_t *value);
void report_count(struct report *, const char *key, uint64_t);
void report_number(struct report *, const char *key, double);

double milliseconds(double nanoseconds);

/* One line of percentiles under `title`, and an object under `key`. Nothing if it is empty. */
void report_times(struct report *, const char *title, const char *key, const struct histogram *);
void report_histogram(struct report *, const struct histogram *);

/* Adds the counts of messages and any problem. Returns the exit status that follows from them. */
int report_totals(struct report *, const struct totals *, const struct probe_options *);
