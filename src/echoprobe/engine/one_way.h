/* The traffic of load --direction on one thread: up to a discard service, or down from chargen. */
#pragma once

#include "echoprobe/engine/traffic.h"

/* Returns when this thread's part is done. */
void one_way_run(struct reactor *, struct progress *);
