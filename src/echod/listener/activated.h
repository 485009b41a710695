/* Matches the sockets that systemd's socket activation has passed with the listeners. */
#pragma once

#include "echod/listener/listener_set.h"

/* Comes before binder_bind. Fails where an activated socket would bypass the settings. */
bool activated_claim(struct listener_set *, const struct listener_set *held, struct error *);
