/* The life of a connection in its worker: it is made, waits for its socket, its timer or its
 * turn in a queue, and is freed. */
#pragma once

#include "echod/stream/connection.h"

/* Takes the connection that has waited longest. NULL: the queue is empty. */
struct connection *work_queue_pop(struct work_queue *);

/* Makes a connection, which takes all that the record owns. */
void events_begin(struct stream_context *, struct accepted_socket);

/* Ends every piece of work on a connection. It sends the gathered output and moves a closing
 * connection on. Then it frees a closed one, or else waits for whatever that needs next. */
void events_settle(struct connection *);
