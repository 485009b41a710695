/* Carries finished lines to standard error without making the caller wait for a slow reader
 * or for a disk that hangs. Until it is started, lines are written at once. */
#pragma once

#include "lib/base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Starts the writer thread. Only the main thread, before any other exists. */
bool log_queue_start(struct error *);

/* Any thread. `told` is the count of earlier losses that the line gives.
 * False: the line is lost, since the queue is full or the write failed. */
bool log_queue_add(const char *line, size_t size, uint64_t told);

/* How many lines the writer thread has failed to write since the last call, and what they told. */
uint64_t log_queue_take_losses(uint64_t *told);

/* Gives the writer one second to write what is queued. Only the exit should follow. */
void log_queue_finish(void);
