/* Starts a named thread that leaves the process's signals to the main thread. */
#pragma once

#include "lib/base/error.h"

#include <pthread.h>

/* The name has at most 15 bytes. `count_key` is the setting that asks for such threads, or NULL. */
bool thread_start(pthread_t *, const char *name, const char *count_key, void *(*run)(void *),
                  void *argument, struct error *);
