/* The end of the process: a drain or, for a restart under systemd, a hand-over. */
#pragma once

#include "echod/process/state.h"

/* False: a loop does not answer, and so cannot be joined. */
bool stop_serving(struct daemon *);
