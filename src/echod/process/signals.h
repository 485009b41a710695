/* Once the daemon runs, TERM, INT, HUP and USR2 reach the main thread as events on a descriptor. */
#pragma once

#include "lib/base/clock.h"

#include <stdbool.h>

/* For start-up, before there are clients: TERM and INT exit with 0, HUP and USR2 are blocked. */
void signals_hold(void);

/* Before any thread starts. -1, with errno. */
int signals_open(void);

/* The next signal's number, or 0. */
int signals_read(int fd);

/* Ends the process after `span` even if every thread is stuck, as on a dead disk. */
void signals_set_backstop(nanos span, bool is_success);

/* For the log. The number is 0, or a signal that the daemon takes. */
const char *signals_name(int number);
