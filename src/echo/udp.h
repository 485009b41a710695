/* The UDP echo. Each socket belongs to one worker. */
#pragma once

#include "echo/worker.h"

/* The main thread. Returns once every worker has let go of the roster before, which may be NULL. */
void udp_follow(struct group *workers, const struct roster *before, struct roster *);

/* The worker's own thread. */
void udp_stop(struct worker *);
