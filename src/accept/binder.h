/* Gives each listener of a roster its sockets: those already held where they fit, else new ones.
 * Only binder_commit changes what the held sockets do, so a failure needs no undoing. */
#pragma once

#include "service/roster.h"

/* First. Fails where an activated socket would get round the settings. */
bool binder_claim_activated(struct roster *, const struct roster *held, struct error *);

bool binder_bind(struct roster *, const struct roster *held, struct error *);

/* Calls `bind` for each address, and does without IPv6 where it may. False, with errno. */
bool binder_each_host(const struct hosts *, bool (*bind)(void *context, struct address),
                      void *context);

/* Once the roster is certain to be used. */
void binder_commit(const struct roster *, const struct roster *held);
