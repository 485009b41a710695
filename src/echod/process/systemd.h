/* Notifications to systemd. Without systemd, or built without libsystemd, each call does nothing.
 */
#pragma once

#include "echod/client/server.h"
#include "lib/base/clock.h"
#include "lib/base/macros.h"

#include <stdbool.h>

bool systemd_is_listening(void);
void systemd_notify(const char *format, ...) PRINTF_LIKE(1, 2);

/* Zero: there is no watchdog. */
nanos systemd_watchdog_timeout(void);

/* Sends `news`, together with the line that `systemctl status` shows. */
void systemd_notify_status(const struct server *, bool has_reload_failed, const char *news);
