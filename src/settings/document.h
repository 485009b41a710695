/* Settings text, parsed by libconfig. */
#pragma once

#include "base/error.h"
#include "settings/settings.h"

#include <libconfig.h>

enum { DOCUMENT_SIZE_MAX = 1024 * 1024 };

struct document {
    const char *path; /* NULL: the command line */
    const char *text;
    struct error *error;
};

/* The whole file as a string, for the caller to free. NULL if it cannot be settings text. */
char *document_read_file(const char *path, struct error *);

/* Fills an initialised tree. */
bool document_parse(const struct document *, config_t *);

const char *document_place(char place[static PLACE_SIZE], const char *path, unsigned line);

/* Shows the line, and says how to write it. Without a remedy, makes a guess from the line. */
bool document_refuse(const struct document *, unsigned line, const char *remedy);
