/* Gives each listener of a listener set its sockets: those that systemd has passed or that are
 * already held where they fit, else new ones. Only binder_commit changes what the held sockets
 * do, so a failure needs no undoing. */
#pragma once

#include "echod/listener/listener_set.h"

/* Comes before binder_bind. Fails where an activated socket would bypass the settings. */
bool activated_claim(struct listener_set *, const struct listener_set *held, struct error *);

bool binder_bind(struct listener_set *, const struct listener_set *held, struct error *);

/* Calls `bind` for each address, and skips a missing IPv6 if it may. False, with errno. */
bool binder_each_host(const struct hosts *, bool (*bind)(void *context, struct address),
                      void *context);

/* Once the listener set is certain to be used. */
void binder_commit(const struct listener_set *, const struct listener_set *held);
