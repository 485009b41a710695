/* What the daemon says about itself: in the log, to systemd and to --status. */
#pragma once

#include "echod/process/state.h"

void status_log_listeners(const struct daemon *);

/* Sends `news` to systemd, together with the line that `systemctl status` shows. */
void status_notify(const struct daemon *, const char *news);

void status_answer(struct daemon *, struct caller *, bool as_json);
