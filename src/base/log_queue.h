/* Carries finished lines to standard error without making the caller wait for a slow reader.
 * Until it is started, and where standard error is a regular file, lines are written at once. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Starts the writer thread. Only the main thread, before any other exists. */
bool log_queue_start(struct error *);

/* Any thread. False: the queue is full, and the line is lost. */
bool log_queue_add(const char *line, size_t size);

/* Gives the writer one second to write what is queued. Only the exit should follow. */
void log_queue_finish(void);
