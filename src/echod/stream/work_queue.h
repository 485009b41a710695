/* The first-in, first-out queues in which ready connections wait for their turn. */
#pragma once

#include "echod/stream/connection.h"

/* For a connection that is in no queue. */
void work_queue_add(struct connection *, enum work_kind);

/* Does nothing to a connection that is in no queue. */
void work_queue_remove(struct connection *);

/* Takes the connection that has waited longest. NULL: the queue is empty. */
struct connection *work_queue_pop(struct work_queue *);
