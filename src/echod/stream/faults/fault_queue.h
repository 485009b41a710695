/* The faults that change when output leaves: delay_ms, jitter_ms, rate_limit and fragment_size.
 * Only the head of the queue is ever sent, so the bytes stay in order. */
#pragma once

#include "echod/stream/connection.h"

/* Sets connection->fault_queue if the listener asks for any of these faults. */
void fault_queue_open(struct connection *);

void fault_queue_add(struct connection *, const char *bytes, size_t size);

/* Sends one piece if it is due and small, which is cheap work. */
void fault_queue_send_small_piece(struct connection *);

/* Sends what is due, up to one connection's share of a turn. */
void fault_queue_send_due(struct connection *);

/* The rest also take a connection that has no queue. */

/* NEVER while the queue is empty, or has to wait for the socket. */
nanos fault_queue_next_due(const struct connection *);

size_t fault_queue_size(const struct connection *);

/* How much of `room` a service may fill unasked. Under rate_limit that is only a moment's worth,
 * or a stop would have to wait long for the queue to empty. */
size_t fault_queue_limit_room(const struct connection *, size_t room);

/* Reading goes on until the queue is full, or a delay would turn into stop-and-wait. */
bool fault_queue_is_full(const struct connection *);

void fault_queue_free(struct connection *);
