/* Small messages of many connections, with one io_uring call to receive and one to send. */
#pragma once

#include "echod/stream/connection.h"

/* Without a ring, the context works all the same; the log says why it has none. */
void batch_open_ring(struct stream_context *);

/* Reads from each of up to RING_CAPACITY connections, and sends what they answer. */
void batch_exchange(struct stream_context *, struct connection *const *members, unsigned count);
