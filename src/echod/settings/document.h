/* The text of a settings file or of one -o, and errors that point at a line of it and say how to
 * write that line. */
#pragma once

#include "lib/base/error.h"

#include <limits.h>

#define NO_SEPARATOR_ADVICE                                                                        \
    "write a number without separators such as commas, and a fraction as 1.5"

enum { DOCUMENT_SIZE_MAX = 1024 * 1024, PLACE_SIZE = PATH_MAX + 16 };

struct document {
    const char *path; /* NULL: the command line */
    const char *text;
    struct error *error;
};

/* The whole file as a string, for the caller to free. NULL if it cannot be settings text. */
char *document_read_file(const char *path, struct error *);

const char *document_place(char place[static PLACE_SIZE], const char *path, unsigned line);

/* Shows the line, and says how to write it. Without a remedy, makes a guess from the line. */
bool document_refuse(const struct document *, unsigned line, const char *remedy);
