/* The settings as text, for --print-config. */
#pragma once

#include "echod/settings/settings.h"

/* Writes a file that loads back to the same settings. */
void settings_print(const struct settings *, FILE *);
