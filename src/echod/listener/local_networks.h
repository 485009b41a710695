/* The local clients, whom clear-text UDP answers when `allow` is not set: loopback, private and
 * link-local addresses, and the subnets of this machine's interfaces. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/networks.h"

/* As the interfaces are now. The caller frees the result's `blocks`. */
bool local_networks_read(struct networks *, struct error *);
