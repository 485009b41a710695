/* The small ping of load --ping, which shows what the load does to other traffic. It has one
 * connection, on the main thread's loop. */
#pragma once

#include "echoprobe/engine/run.h"

/* Opens it, and pings for the idle second. It goes on whenever the main thread's loop turns. The
 * caller looks whether the run must stop. NULL without memory. */
struct side_ping *side_ping_start(struct run *);

/* Waits for the last echoes, leaves its findings in the run's evidence, and frees it. */
void side_ping_finish(struct side_ping *);
