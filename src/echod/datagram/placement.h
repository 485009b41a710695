/* Which worker serves which UDP socket. */
#pragma once

#include "echod/listener/listener_set.h"

/* On the main thread, before the workers follow the set. Each new socket goes to the worker that
 * has the fewest of that port's sockets, and then the fewest in all. Older ones keep their worker.
 */
void placement_assign(const struct listener_set *, unsigned worker_count);
