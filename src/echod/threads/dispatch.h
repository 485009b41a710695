/* Gives work to the workers: accepted connections through their pipes, and UDP sockets. */
#pragma once

#include "echod/stream/connection.h"

/* Fills the record, which takes the descriptor and any state from before a restart, and checks the
 * limits and the access lists. False: the client was refused, and its socket is closed. */
bool dispatch_admit(struct server *, struct accepted_socket *, int fd, const struct address *,
                    struct listener *, struct kept_state *);

/* Posts each of up to INBOX_BATCH_MAX records to its chosen worker or, if that one's pipe is full,
 * to the next. Returns how many found every pipe full: the caller still owns those, which are now
 * the first of the batch. */
size_t dispatch_connections(struct server *, struct accepted_socket *batch, size_t count);

/* On the main thread, before the workers follow the set. Each new UDP socket goes to the worker
 * that has the fewest of that port's sockets, and then the fewest in all. Older ones stay. */
void dispatch_udp_sockets(const struct listener_set *, unsigned worker_count);
