#include "echod/stream/faults/fault_queue.h"

#include "echod/stream/output.h"
#include "lib/base/random.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { QUEUE_BYTES_MAX = MEBIBYTE, QUEUE_CHUNKS_MAX = 4096, WRITES_PER_TURN = 32 };

/* rate_limit sends this much time's worth at once, and catches up as much after a late timer. */
#define RATE_SLICE (10 * MILLISECOND)

/* The output of one call of the service. */
struct chunk {
    struct list_link link;
    nanos due;
    size_t sent;
    size_t size;
    char bytes[];
};

struct fault_queue {
    struct list chunks;
    size_t chunk_count;
    size_t size;      /* the bytes that are yet to be sent */
    nanos next_write; /* for rate_limit */
    struct random random;
};

void fault_queue_open(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (!settings->delay_ms && !settings->jitter_ms && !settings->rate_limit &&
        !settings->fragment_size)
        return;
    struct fault_queue *queue = connection->fault_queue = calloc(1, sizeof *queue);
    if (!queue) {
        connection_fail(connection);
        return;
    }
    queue->random = random_start(settings->fault_seed, 0);
}

void fault_queue_add(struct connection *connection, const char *bytes, size_t size)
{
    const struct listener_settings *settings = connection_settings(connection);
    struct fault_queue *queue = connection->fault_queue;
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        connection_fail(connection);
        return;
    }
    nanos jitter = (nanos)(random_fraction(&queue->random) * (double)settings->jitter_ms);
    *chunk = (struct chunk){ .due = clock_now() + settings->delay_ms + jitter, .size = size };
    memcpy(chunk->bytes, bytes, size);
    list_append(&queue->chunks, &chunk->link);
    queue->chunk_count++;
    queue->size += size;
    connection_charge(connection, (long long)(sizeof *chunk) + (long long)size);
}

static void drop_head(struct connection *connection)
{
    struct fault_queue *queue = connection->fault_queue;
    struct chunk *head = list_first(&queue->chunks, chunk);
    list_remove(&queue->chunks, &head->link);
    queue->chunk_count--;
    connection_charge(connection, -(long long)(sizeof *head + head->size));
    free(head);
}

static size_t next_piece_size(const struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    const struct chunk *head = list_first(&connection->fault_queue->chunks, chunk);
    size_t size = head->size - head->sent;
    if (settings->fragment_size)
        size = MIN(size, (size_t)settings->fragment_size);
    if (settings->rate_limit)
        size = MIN(size, (size_t)howmany(settings->rate_limit, SECOND / RATE_SLICE));
    return size;
}

static void send_piece(struct connection *connection, size_t size, nanos now)
{
    struct fault_queue *queue = connection->fault_queue;
    struct chunk *head = list_first(&queue->chunks, chunk);
    long rate = connection_settings(connection)->rate_limit;
    if (rate)
        queue->next_write = MAX(queue->next_write, now - RATE_SLICE) + (nanos)size * SECOND / rate;
    connection_count(connection, 0, size);
    connection->transport->send(connection, head->bytes + head->sent, size);
    /* Each fragment leaves in a write of its own. */
    output_flush(connection);
    queue->size -= size;
    head->sent += size;
    if (head->sent == head->size)
        drop_head(connection);
}

void fault_queue_send_small_piece(struct connection *connection)
{
    nanos now = clock_now();
    if (fault_queue_next_due(connection) <= now && next_piece_size(connection) <= SMALL_READ_SIZE)
        send_piece(connection, next_piece_size(connection), now);
}

void fault_queue_send_due(struct connection *connection)
{
    nanos now = clock_now();
    size_t bytes = 0;
    for (int writes = 0; writes < WRITES_PER_TURN && bytes < BULK_READ_SIZE &&
                         fault_queue_next_due(connection) <= now;
         writes++) {
        size_t size = next_piece_size(connection);
        send_piece(connection, size, now);
        bytes += size;
    }
}

nanos fault_queue_next_due(const struct connection *connection)
{
    const struct fault_queue *queue = connection->fault_queue;
    if (!queue || queue->size == 0 || connection->unsent || connection->state == STATE_CLOSED)
        return NEVER;
    return MAX(list_first(&queue->chunks, chunk)->due, queue->next_write);
}

size_t fault_queue_size(const struct connection *connection)
{
    return connection->fault_queue ? connection->fault_queue->size : 0;
}

size_t fault_queue_limit_room(const struct connection *connection, size_t room)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (!connection->fault_queue || !settings->rate_limit)
        return room;
    double worth =
        (double)settings->rate_limit * clock_seconds(settings->delay_ms + 10 * RATE_SLICE);
    return worth < (double)room ? (size_t)worth + 1 : room;
}

bool fault_queue_is_full(const struct connection *connection)
{
    const struct fault_queue *queue = connection->fault_queue;
    return queue && (queue->size >= QUEUE_BYTES_MAX || queue->chunk_count >= QUEUE_CHUNKS_MAX);
}

void fault_queue_free(struct connection *connection)
{
    while (connection->fault_queue && connection->fault_queue->chunk_count > 0)
        drop_head(connection);
    free(connection->fault_queue);
}
