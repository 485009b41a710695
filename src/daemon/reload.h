/* New settings for a running daemon: all is built first and then swapped in, or nothing changes. */
#pragma once

#include "daemon/state.h"

/* Logs the outcome. */
bool reload(struct daemon *, struct error *);
