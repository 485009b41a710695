/* The life of the process, on the main thread: start, serve, drain. */
#pragma once

#include "echod/settings/load.h"
#include "echod/settings/settings.h"

/* Each returns an exit status, and reports its own problems. */
int daemon_run(const struct settings_source *);
int daemon_check(const struct settings_source *);
int daemon_print_settings(const struct settings_source *);
