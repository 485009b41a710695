/* What wakes the main thread: signals, requests, news from the other threads, and timers. */
#pragma once

#include "echod/process/state.h"

/* Before any thread starts. events_close is needed either way. */
bool events_open(struct daemon *, const struct settings *, struct error *);
void events_close(struct daemon *);

/* Handles what happens next. False: the deadline has passed, or waiting has failed. */
bool events_wait(struct daemon *, nanos deadline);
