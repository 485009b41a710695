/* Gives settings text to libconfig, and explains what it refuses. The text is checked first,
 * since some versions exit on an @include, ignore what follows an unclosed comment, wrap large
 * numbers or read 0700 as octal. */
#pragma once

#include "echod/settings/document.h"

#include <libconfig.h>

/* A copy with the same line numbers that every version reads alike, for the caller to free. */
char *syntax_make_portable(const struct document *);

/* Fills an initialised tree. */
bool syntax_parse(const struct document *, config_t *);
