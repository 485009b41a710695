/* Gives freed memory back to the kernel. malloc alone would keep a burst's peak for ever. */
#pragma once

#include "echod/process/state.h"

#define TRIM_INTERVAL (2 * SECOND)

/* Does nothing while a connection is open, since trimming locks the workers' heaps. */
void trim_if_idle(struct daemon *);
