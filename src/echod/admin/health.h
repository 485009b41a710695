/* Whether the loops still turn, for /healthz and for systemd's watchdog. */
#pragma once

#include "echod/process/state.h"

/* How long any loop has gone without answering. Each call asks them again. */
nanos health_longest_stall(const struct daemon *);

/* Whether any loop has ended on an error. */
bool health_has_failed(const struct daemon *);
