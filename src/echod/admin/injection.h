/* Carries out --inject, --heal and --drop: first on the listeners, then on each worker's clients.
 * For the main thread. */
#pragma once

#include "echod/admin/control.h"
#include "echod/client/server.h"

/* Answers once every worker has done it. `waiting` counts the callers meanwhile. */
void injection_request(struct server *, unsigned *waiting, struct caller *, const char *line);

/* For a reload. `waiting` is one higher until every worker has done it. False without memory. */
bool injection_heal_all(struct server *, unsigned *waiting, struct error *);
