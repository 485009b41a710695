/* Starts a named thread that leaves the process's signals to the main thread. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* The name has at most 15 bytes. */
bool thread_start(pthread_t *, const char *name, void *(*run)(void *), void *argument,
                  struct error *);
