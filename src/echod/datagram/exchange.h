/* One turn of one UDP socket: a batch of datagrams in, and their replies out. */
#pragma once

#include "echod/datagram/context.h"

/* Returns whether the batch was full, so that more is probably waiting. */
bool exchange_batch(struct datagram_context *, struct watch *);
