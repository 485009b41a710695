/* New settings for a running daemon. A task reads the files and makes the TLS contexts. The main
 * thread then binds the sockets and swaps everything in, or else nothing changes. */
#pragma once

#include "echod/process/state.h"

/* Returns at once. The outcome goes to the log, and to the caller, which is NULL for a SIGHUP. */
void reload_request(struct daemon *, struct caller *);
