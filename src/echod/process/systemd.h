/* The calls to systemd. Without systemd, or built without libsystemd, each call does nothing. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/macros.h"

#include <stdbool.h>

enum { SYSTEMD_FIRST_FD = 3 };

bool systemd_is_listening(void);
void systemd_notify(const char *format, ...) PRINTF_LIKE(1, 2);

/* Zero: there is no watchdog. */
nanos systemd_watchdog_timeout(void);

/* How many descriptors were passed, or -1 with errno. The caller frees each name and the array. */
int systemd_passed_descriptors(char ***names);

/* Has systemd keep a copy of fd for the next process, and waits until it has. */
bool systemd_store(int fd, const char *name);
