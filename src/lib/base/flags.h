/* What the command lines of both programs have in common. */
#pragma once

#include "lib/base/error.h"

#include <getopt.h>

/* Fails for a long flag with one dash, as in -check, which getopt would read as -c heck. The
 * message starts with `prefix`. */
bool flags_check_dashes(const char *word, const struct option *known, const char *prefix,
                        struct error *);
