#include "echod/stream/faults/queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { QUEUE_BYTES_MAX = MEBIBYTE, QUEUE_CHUNKS_MAX = 4096 };

/* The output of one write. */
struct chunk {
    struct list_link link;
    nanos added_at;
    double luck;
    size_t sent;
    size_t size;
    char bytes[];
};

size_t rate_slice_size(long rate)
{
    return (size_t)howmany((long long)rate, SECOND / RATE_SLICE);
}

nanos rate_next(long rate, nanos due, size_t size)
{
    nanos now = clock_now();
    return MAX(due, now - RATE_SLICE) + (nanos)size * SECOND / rate;
}

void fault_queue_add(struct connection *connection, struct fault_queue *queue, const char *bytes,
                     size_t size, double luck)
{
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        connection_fail(connection);
        return;
    }
    *chunk = (struct chunk){ .added_at = clock_now(), .luck = luck, .size = size };
    memcpy(chunk->bytes, bytes, size);
    list_append(&queue->chunks, &chunk->link);
    queue->chunk_count++;
    queue->size += size;
    connection_charge(connection, (long long)(sizeof *chunk) + (long long)size);
}

nanos fault_queue_next_due(const struct fault_queue *queue, const struct fault_settings *faults)
{
    if (queue->size <= queue->blocked)
        return NEVER;
    const struct chunk *head = list_first(&queue->chunks, chunk);
    if (!faults)
        return head->added_at;
    nanos due = head->added_at + faults->delay_ms + (nanos)(head->luck * (double)faults->jitter_ms);
    return faults->rate_limit ? MAX(due, queue->next_write) : due;
}

struct payload fault_queue_peek(const struct fault_queue *queue,
                                const struct fault_settings *faults)
{
    const struct chunk *head = list_first(&queue->chunks, chunk);
    size_t size = MIN(head->size - head->sent, queue->size - queue->blocked);
    if (faults && faults->fragment_size)
        size = MIN(size, (size_t)faults->fragment_size);
    if (faults && faults->rate_limit)
        size = MIN(size, rate_slice_size(faults->rate_limit));
    return (struct payload){ .bytes = head->bytes + head->sent, .size = size };
}

static void drop_head(struct connection *connection, struct fault_queue *queue)
{
    struct chunk *head = list_first(&queue->chunks, chunk);
    list_remove(&queue->chunks, &head->link);
    queue->chunk_count--;
    connection_charge(connection, -(long long)(sizeof *head + head->size));
    free(head);
}

void fault_queue_take(struct connection *connection, struct fault_queue *queue,
                      const struct fault_settings *faults, size_t size)
{
    struct chunk *head = list_first(&queue->chunks, chunk);
    if (faults && faults->rate_limit)
        queue->next_write = rate_next(faults->rate_limit, queue->next_write, size);
    queue->size -= size;
    head->sent += size;
    if (head->sent == head->size)
        drop_head(connection, queue);
}

bool fault_queue_is_full(const struct fault_queue *queue)
{
    return queue->size >= QUEUE_BYTES_MAX || queue->chunk_count >= QUEUE_CHUNKS_MAX;
}

void fault_queue_clear(struct connection *connection, struct fault_queue *queue)
{
    while (queue->chunk_count > 0)
        drop_head(connection, queue);
}
