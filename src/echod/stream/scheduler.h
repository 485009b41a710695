/* Fair turns. A worker serves all of its cheap work in every turn, in batches that share their
 * system calls. Costly work gets only a set time, and the rest of it waits in its queue, so no
 * crowd can hold up a small message for long. */
#pragma once

#include "echod/stream/connection.h"
#include "echod/stream/context.h"

/* Without a ring, the context works all the same; the log says why it has none. */
void scheduler_open_ring(struct stream_context *);

void scheduler_serve_cheap(struct stream_context *);

/* Called when busy_poll_us is set and the turn has found no work. The client that was heard last is
 * the likeliest to send next, and a read finds its message sooner than epoll reports it. */
void scheduler_poll_last_heard(struct stream_context *);

/* Serves at least one waiting connection, if there is one, and more until `budget` is spent. */
void scheduler_serve_costly(struct stream_context *, nanos budget);

/* Whether the worker must poll for events instead of sleeping. */
bool scheduler_has_waiting(const struct stream_context *);
