/* Problems for a person to read, one a line. Each names the place, the value and the remedy. */
#pragma once

#include "lib/base/macros.h"

#include <stdbool.h>
#include <stddef.h>

enum { ERROR_LINE_SIZE = 1024 };

/* Starts zeroed. Needs no allocation, so it can also report a lack of memory. */
struct error {
    unsigned count;        /* A line that repeats an earlier one is not counted. */
    bool out_of_resources; /* The machine is at fault, not the input. */
    bool is_full;          /* The last line says that more problems were left out. */
    size_t length;
    char text[16 * ERROR_LINE_SIZE];
};

/* Whether this errno means a lack of memory or descriptors, so the input is not at fault. */
bool error_is_shortage(int cause);

/* All of these return false, so that a caller can fail in one statement. */
bool fail(struct error *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends the text of errno. */
bool fail_errno(struct error *, const char *format, ...) PRINTF_LIKE(2, 3);

/* Appends the text of errno, and the remedy unless that is a shortage. */
bool fail_with_remedy(struct error *, const char *remedy, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* As fail_errno, for a file. It says what to do about a missing permission. */
bool fail_to_read(struct error *, const char *format, ...) PRINTF_LIKE(2, 3);

bool fail_memory(struct error *);

/* Passes on each problem of cause with the place where it arose in front. */
bool fail_at(struct error *, const char *place, const struct error *cause);
