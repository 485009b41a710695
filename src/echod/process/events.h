/* What wakes the main thread: signals, requests, loops that end, and systemd's watchdog. */
#pragma once

#include "echod/process/state.h"

/* Before any thread starts. events_close is needed either way. */
bool events_open(struct daemon *, struct error *);
void events_close(struct daemon *);

/* Handles what happens next. False: the deadline has passed, or waiting has failed. */
bool events_wait(struct daemon *, nanos deadline);
