/* The life of the process, on the main thread: start, serve, drain. */
#pragma once

#include "echod/settings/load.h"

/* Returns the exit status, and reports its own problems. */
int daemon_run(const struct settings_source *);
