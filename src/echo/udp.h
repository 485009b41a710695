/* The UDP echo. Each socket belongs to one worker. */
#pragma once

#include "echo/worker.h"

/* The main thread. Returns once every worker has let go of the listener set before, which may be
 * NULL. */
void udp_follow(struct group *workers, const struct listener_set *before, struct listener_set *);

/* The worker's own thread. */
void udp_stop(struct worker *);
