/* Gathers the reads and the writes of load's sessions, so that they take fewer system calls. Many
 * messages of one session leave in one write, and small ones of many sessions through one ring. */
#pragma once

#include "echoprobe/engine/session.h"

struct batch;

/* NULL, with a failure. */
struct batch *batch_new(struct reactor *);
void batch_free(struct batch *);

/* In place of session_read and session_send. A batch that is full runs at once, so that the wait
 * which it adds to a round trip does not grow with the number of sessions. */
void batch_read(struct batch *, struct session *);
void batch_send(struct batch *, struct session *, nanos due, nanos sent_at);

/* Does all that waits. Before the loop waits for events. */
void batch_run(struct batch *);
