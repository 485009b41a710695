#include "echo/shaped.h"

#include "echo/closing.h"
#include "echo/ending.h"
#include "echo/prefix.h"
#include "echo/timer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Reading goes on until the queue is full, or a delay would turn into stop-and-wait. */
enum { QUEUE_BYTES_MAX = 1024 * 1024, QUEUE_CHUNKS_MAX = 4096, WRITES_PER_TURN = 64 };

/* rate_limit sends this much time's worth at once, and catches up as much after a late timer. */
#define RATE_SLICE (10 * MILLISECOND)

struct chunk {
    STAILQ_ENTRY(chunk) link;
    nanos due;
    size_t sent;
    size_t size;
    char bytes[];
};

struct shaper {
    STAILQ_HEAD(, chunk) queue;
    size_t queued_bytes;
    size_t queued_chunks;
    uint64_t taken;
    nanos next_write;
    unsigned short random[3];
    struct prefix close_on; /* its text is NULL once the question is settled */
    bool takes_no_more;
    enum close_reason reason;
};

static void stop_taking(struct shaper *shaper, enum close_reason reason)
{
    if (!shaper->takes_no_more)
        shaper->reason = reason;
    shaper->takes_no_more = true;
}

/* Only the head of the queue is ever sent, so jitter cannot change the order. */
static void enqueue(struct connection *connection, const char *bytes, size_t size)
{
    const struct listener_settings *settings = connection_settings(connection);
    struct shaper *shaper = connection->stage_state;
    if (settings->close_after != NO_NUMBER) {
        size = MIN(size, (uint64_t)settings->close_after - shaper->taken);
        if (shaper->taken + size == (uint64_t)settings->close_after)
            stop_taking(shaper, CLOSED_CLOSE_AFTER);
    }
    if (size == 0)
        return;
    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) {
        connection_fail(connection);
        return;
    }
    nanos jitter = (nanos)(erand48(shaper->random) * (double)settings->jitter_ms);
    *chunk = (struct chunk){ .due = clock_now() + settings->delay_ms + jitter, .size = size };
    memcpy(chunk->bytes, bytes, size);
    STAILQ_INSERT_TAIL(&shaper->queue, chunk, link);
    shaper->queued_bytes += size;
    shaper->queued_chunks++;
    shaper->taken += size;
}

static void give_back_held(struct connection *connection)
{
    struct prefix *close_on = &((struct shaper *)connection->stage_state)->close_on;
    enqueue(connection, close_on->text, close_on->held);
    *close_on = (struct prefix){ 0 };
}

static void take(struct connection *connection, const struct input *input)
{
    struct shaper *shaper = connection->stage_state;
    struct prefix *close_on = &shaper->close_on;
    enum prefix_verdict verdict =
        close_on->text ? prefix_feed(close_on, input->text, input->size) : PREFIX_ABSENT;
    if (verdict == PREFIX_FOUND) {
        stop_taking(shaper, CLOSED_CLOSE_ON);
        return;
    }
    if (close_on->text && (verdict == PREFIX_ABSENT || input->is_last))
        give_back_held(connection);
    if (verdict == PREFIX_ABSENT)
        enqueue(connection, input->text, input->size);
    if (input->is_last)
        stop_taking(shaper, CLOSED_EOF);
}

static void drop_head(struct shaper *shaper)
{
    struct chunk *head = STAILQ_FIRST(&shaper->queue);
    STAILQ_REMOVE_HEAD(&shaper->queue, link);
    shaper->queued_bytes -= head->size;
    shaper->queued_chunks--;
    free(head);
}

static void write_piece(struct connection *connection, nanos now)
{
    const struct listener_settings *settings = connection_settings(connection);
    struct shaper *shaper = connection->stage_state;
    struct chunk *head = STAILQ_FIRST(&shaper->queue);
    size_t size = head->size - head->sent;
    if (settings->fragment_size)
        size = MIN(size, (size_t)settings->fragment_size);
    if (settings->rate_limit) {
        size = MIN(size, (size_t)howmany(settings->rate_limit, SECOND / RATE_SLICE));
        shaper->next_write =
            MAX(shaper->next_write, now - RATE_SLICE) + (nanos)size * SECOND / settings->rate_limit;
    }
    connection_echo(connection, head->bytes + head->sent, size);
    head->sent += size;
    if (head->sent == head->size)
        drop_head(shaper);
    if (connection->timer)
        timer_note_activity(connection);
}

/* While bytes are pending, it is the socket that says when. */
static nanos next_due(const struct connection *connection)
{
    const struct shaper *shaper = connection->stage_state;
    const struct chunk *head = STAILQ_FIRST(&shaper->queue);
    return head && !connection->pending && !connection->is_closed
               ? MAX(head->due, shaper->next_write)
               : NEVER;
}

static void write_what_is_due(struct connection *connection)
{
    struct shaper *shaper = connection->stage_state;
    nanos now = clock_now();
    for (int i = 0; i < WRITES_PER_TURN && next_due(connection) <= now; i++)
        write_piece(connection, now);

    connection->is_paused = shaper->takes_no_more || shaper->queued_bytes >= QUEUE_BYTES_MAX ||
                            shaper->queued_chunks >= QUEUE_CHUNKS_MAX;
    if (!shaper->takes_no_more || !STAILQ_EMPTY(&shaper->queue))
        timer_set_deadline(connection, next_due(connection));
    else if (shaper->reason == CLOSED_EOF)
        closing_begin(connection, CLOSED_EOF);
    else
        ending_begin(connection, shaper->reason);
}

static void shaped_read(struct connection *connection)
{
    const struct input input = connection_receive(connection);
    if (connection->is_finishing)
        return;
    take(connection, &input);
    write_what_is_due(connection);
}

static bool shaped_stop_waiting(struct connection *connection)
{
    const struct shaper *shaper = connection->stage_state;
    if (shaper->close_on.held == 0)
        return false;
    give_back_held(connection);
    write_what_is_due(connection);
    return true;
}

static bool shaped_owes(const struct connection *connection)
{
    const struct shaper *shaper = connection->stage_state;
    return !STAILQ_EMPTY(&shaper->queue);
}

static void shaped_leave(struct connection *connection)
{
    while (shaped_owes(connection))
        drop_head(connection->stage_state);
    free(connection->stage_state);
}

static const struct stage shaped_stage = {
    .read = shaped_read,
    .flushed = write_what_is_due,
    .expired = write_what_is_due,
    .owes = shaped_owes,
    .stop_waiting = shaped_stop_waiting,
    .leave = shaped_leave,
};

bool shaped_is_wanted(const struct listener_settings *settings)
{
    return settings->delay_ms || settings->jitter_ms || settings->rate_limit ||
           settings->fragment_size || settings->close_after != NO_NUMBER || settings->close_on;
}

void shaped_begin(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    struct shaper *shaper = malloc(sizeof *shaper);
    if (!shaper) {
        connection_fail(connection);
        return;
    }
    *shaper = (struct shaper){ .close_on.text = settings->close_on };
    STAILQ_INIT(&shaper->queue);
    memcpy(shaper->random, &connection->opened_at, sizeof shaper->random);
    if (settings->close_after == 0)
        stop_taking(shaper, CLOSED_CLOSE_AFTER);
    connection_enter(connection, &shaped_stage, shaper);
    write_what_is_due(connection);
}
