/* Stands between a file and libconfig, whose versions disagree. Some exit on an @include, ignore
 * what follows an unclosed comment, wrap large numbers or read 0700 as octal. */
#pragma once

#include "echod/settings/document.h"

/* A copy with the same line numbers that every version reads alike, for the caller to free. */
char *guard_text(const struct document *);
