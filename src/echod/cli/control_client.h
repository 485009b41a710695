/* The other end of the control socket: echod --reload, --status and --clients. */
#pragma once

#include "echod/settings/load.h"

/* Finds the daemon by the settings, prints its answer, and returns the exit status. */
int control_ask(const struct settings_source *, const char *request);
