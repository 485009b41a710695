/* echod --check and --print-config. Each returns an exit status, and leaves its problems. */
#pragma once

#include "echod/cli/options.h"

int check_settings(const struct options *, struct error *);
int print_settings(const struct settings_source *, struct error *);
