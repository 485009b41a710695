/* All the TCP connections of one worker, from its start to its end. */
#pragma once

#include "echod/client/client_list.h"
#include "echod/stream/context.h"

/* The splice pipe and the ring. */
enum { STREAM_DESCRIPTORS = 3 };

/* The worker has set the members that point at its own parts, and zeroed the rest.
 * False, with errno. streams_close is needed either way. */
bool streams_open(struct stream_context *);

/* Begins with streams_abort. */
void streams_close(struct stream_context *);

/* From now on, each connection closes once it has been quiet for shutdown_quiet_period. */
void streams_drain(struct stream_context *);

/* Ends the connections that are left. Those that a restart has kept stay open in its store. */
void streams_abort(struct stream_context *);

bool streams_have_drained(const struct stream_context *);
