/* What a connection waits for between its turns: its socket, its timer, or its place in a queue. */
#pragma once

#include "echod/stream/connection.h"

/* Ends every piece of work on a connection. It sends the gathered output and moves a closing
 * connection on. Then it frees a closed one, or else waits for whatever that needs next. */
void events_settle(struct connection *);

/* In place of the first events_settle of a new connection. */
void events_begin(struct connection *);
