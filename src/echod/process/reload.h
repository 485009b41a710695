/* New settings for a running daemon, and the trial of them that --check asks for. A thread of its
 * own reads the files, so that signals, health checks and the watchdog go on meanwhile. */
#pragma once

#include "echod/process/state.h"

/* Returns at once. The outcome goes to the log, and to the caller, which is NULL for a SIGHUP. With
 * a path, this is a trial, which changes and logs nothing. The context is the daemon. */
void reload_request(void *context, struct caller *, const char *trial_path);

/* Takes the next step of the reload that is under way. For after each event. */
void reload_advance(struct daemon *);

/* For the exit: ends the reloads, and waits a moment for the files. False: the thread still reads
 * them, so what it uses must not be freed. */
bool reload_close(struct daemon *);
