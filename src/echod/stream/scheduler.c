#include "echod/stream/scheduler.h"

#include "echod/stream/closing.h"
#include "echod/stream/events.h"
#include "echod/stream/faults/filter.h"
#include "echod/stream/input.h"
#include "echod/stream/output.h"
#include "echod/stream/serving.h"
#include "echod/stream/splice.h"

static void give_up_ring(struct stream_context *context)
{
    log_debug("io_uring unused", field_errno());
    ring_close(context->ring);
    context->ring = NULL;
}

void scheduler_open_ring(struct stream_context *context)
{
    context->ring = ring_open();
    if (!context->ring)
        give_up_ring(context);
}

static void exchange_one_by_one(struct connection *const *members, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        input_read(members[i], input_room(members[i], SMALL_READ_SIZE));
        output_flush(members[i]);
    }
}

static void exchange_together(struct stream_context *context, struct connection *const *members,
                              unsigned count)
{
    struct socket_transfer reads[RING_CAPACITY];
    for (size_t i = 0; i < count; i++)
        reads[i] =
            (struct socket_transfer){ .fd = members[i]->fd,
                                      .bytes = context->buffers->received + i * SMALL_READ_SIZE,
                                      .size = input_room(members[i], SMALL_READ_SIZE) };
    if (!ring_receive(context->ring, reads, count))
        give_up_ring(context);

    struct connection *senders[RING_CAPACITY];
    struct socket_transfer sends[RING_CAPACITY];
    unsigned sender_count = 0;
    for (unsigned i = 0; i < count; i++) {
        input_push(members[i], &reads[i]);
        senders[sender_count] = members[i];
        sends[sender_count] = output_take(members[i]);
        sender_count += sends[sender_count].size > 0;
    }
    /* If the ring has just failed, each result is still 0, and the bytes become unsent. */
    if (context->ring && sender_count > 0 && !ring_send(context->ring, sends, sender_count))
        give_up_ring(context);
    for (unsigned i = 0; i < sender_count; i++)
        output_note_sent(senders[i], &sends[i]);
    output_end_batch(context);
}

/* Reads from each of up to RING_CAPACITY connections, and sends what they answer. */
static void batch_exchange(struct stream_context *context, struct connection *const *members,
                           unsigned count)
{
    /* Alone, a connection is quicker with the plain calls. */
    if (context->ring && count > 1)
        exchange_together(context, members, count);
    else
        exchange_one_by_one(members, count);
}

/* Older output goes first. Returns whether the connection should then read. */
static bool prepare_to_read(struct connection *connection)
{
    output_send_unsent(connection);
    timeouts_credit_wait(connection);
    return input_is_wanted(connection);
}

void scheduler_serve_cheap(struct stream_context *context)
{
    struct work_queue *queue = &context->queues[WORK_CHEAP];
    while (queue->length > 0) {
        struct connection *readers[RING_CAPACITY];
        unsigned count = 0;
        while (count < RING_CAPACITY && queue->length > 0) {
            struct connection *connection = work_queue_pop(queue);
            if (prepare_to_read(connection))
                readers[count++] = connection;
            else
                events_settle(connection);
        }
        batch_exchange(context, readers, count);
        for (unsigned i = 0; i < count; i++)
            events_settle(readers[i]);
        client_list_relieve_memory(&context->connections);
    }
}

static bool awaits_small_message(const struct connection *connection)
{
    return connection->state == STATE_SERVING && connection->queued_for == NOT_QUEUED &&
           connection->watched == EV_READ && !connection->is_bulk && input_is_wanted(connection);
}

void scheduler_poll_last_heard(struct stream_context *context)
{
    struct connection *connection = context->last_heard;
    if (!connection || !awaits_small_message(connection))
        return;
    /* A read that finds nothing is no work, or the polling would never end. */
    if (!input_read(connection, input_room(connection, SMALL_READ_SIZE)))
        return;
    turn_note_work(context->turn);
    events_settle(connection);
}

static void serve_costly(struct connection *connection)
{
    bool has_room = connection->is_writable && !connection->unsent;
    connection->is_writable = false;
    if (prepare_to_read(connection) && !splice_try_echo(connection))
        input_read(connection, input_room(connection, BULK_READ_SIZE));
    if (has_room && serving_wants_to_produce(connection))
        serving_produce(connection);
    if (connection->filter)
        filter_run(connection, false);
    events_settle(connection);
}

static enum work_kind next_costly_kind(enum work_kind kind)
{
    return kind + 1 < WORK_KIND_COUNT ? kind + 1 : WORK_CHEAP + 1;
}

/* The kinds take the budget in rotation. One that needs less leaves the rest to the next. */
void scheduler_serve_costly(struct stream_context *context, nanos budget)
{
    nanos end = clock_now() + budget;
    for (int kinds_left = WORK_KIND_COUNT - 1; kinds_left > 0; kinds_left--) {
        context->last_costly_kind = next_costly_kind(context->last_costly_kind);
        struct connection *connection;
        while ((connection = work_queue_pop(&context->queues[context->last_costly_kind]))) {
            serve_costly(connection);
            client_list_relieve_memory(&context->connections);
            if (clock_now() >= end)
                return;
        }
    }
}

bool scheduler_has_waiting(const struct stream_context *context)
{
    for (size_t kind = 0; kind < WORK_KIND_COUNT; kind++)
        if (context->queues[kind].length > 0)
            return true;
    return false;
}
