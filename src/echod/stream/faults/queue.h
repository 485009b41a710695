/* Output that waits for delay_ms, jitter_ms, rate_limit or fragment_size. Only the head of the
 * queue is ever sent, so the bytes stay in order. Each call takes the settings that hold now, which
 * are NULL for none, so a change also acts on the bytes that already wait. */
#pragma once

#include "echod/stream/connection.h"

/* Starts zeroed. */
struct fault_queue {
    struct list chunks;
    size_t chunk_count;
    size_t size;      /* the bytes that are yet to be sent */
    size_t blocked;   /* the last of them, which must not be sent so far */
    nanos next_write; /* for rate_limit */
};

/* A rate limit moves this much time's worth at once, and catches up as much after a late timer. */
#define RATE_SLICE (10 * MILLISECOND)

size_t rate_slice_size(long rate);

/* When more may move, after `size` bytes that were due at `due` have. */
nanos rate_next(long rate, nanos due, size_t size);

/* `luck` is the part of jitter_ms that these bytes get, from 0 to 1. */
void fault_queue_add(struct connection *, struct fault_queue *, const char *bytes, size_t size,
                     double luck);

/* NEVER while nothing may be sent. */
nanos fault_queue_next_due(const struct fault_queue *, const struct fault_settings *);

/* Only once that time has come. The next piece stays valid until fault_queue_take. */
struct payload fault_queue_peek(const struct fault_queue *, const struct fault_settings *);
void fault_queue_take(struct connection *, struct fault_queue *, const struct fault_settings *,
                      size_t size);

/* Reading goes on until the queue is full, or a delay would turn into stop-and-wait. */
bool fault_queue_is_full(const struct fault_queue *);

void fault_queue_clear(struct connection *, struct fault_queue *);
