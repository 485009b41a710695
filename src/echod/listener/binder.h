/* Gives each listener of a listener set its sockets: those that systemd has passed or that are
 * already held where they fit, else new ones. Only binder_commit changes what the held sockets
 * do, so a failure needs no undoing. */
#pragma once

#include "echod/listener/listener_set.h"

/* Comes before binder_bind. Fails where an activated socket would bypass the settings. */
bool binder_claim_activated(struct listener_set *, const struct listener_set *held, struct error *);

bool binder_bind(struct listener_set *, const struct listener_set *held, struct error *);

/* Once the listener set is certain to be used. */
void binder_commit(const struct listener_set *, const struct listener_set *held);
