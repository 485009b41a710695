/* Runs a share of ping, load or spread: when to connect, and when to send. */
#pragma once

#include "echoprobe/engine/share.h"

/* Returns when the share is done. */
void driver_run(struct share *);

/* Whether this latency shows a long path without a queue on it, which more in flight would fill. */
bool driver_path_has_room(const struct histogram *latencies, nanos latency);
