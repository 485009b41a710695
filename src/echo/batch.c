#include "echo/batch.h"

#include "echo/connection.h"

#include <stdlib.h>

void batch_close(struct batch *batch)
{
    ring_close(batch->ring);
    free(batch->messages);
}

static void give_up_ring(struct batch *batch)
{
    log_debug("io_uring unused cause=\"%m\"");
    ring_close(batch->ring);
    batch->ring = NULL;
}

void batch_open(struct batch *batch)
{
    *batch = (struct batch){ .messages = malloc(RING_CAPACITY * sizeof *batch->messages) };
    if (!batch->messages || !(batch->ring = ring_open()))
        give_up_ring(batch);
}

bool batch_add(struct batch *batch, struct connection *connection)
{
    if (connection->is_batched)
        return true;
    if (batch->count == RING_CAPACITY)
        batch_run(batch);
    if (!batch->ring)
        return false;
    connection->is_batched = true;
    batch->members[batch->count++] = connection;
    return true;
}

void batch_remove(struct batch *batch, struct connection *connection)
{
    for (unsigned i = 0; i < batch->count; i++)
        if (batch->members[i] == connection)
            batch->members[i] = batch->members[--batch->count];
    connection->is_batched = false;
}

static void receive_together(struct batch *batch, unsigned count)
{
    struct transfer transfers[RING_CAPACITY];
    for (unsigned i = 0; i < count; i++)
        transfers[i] = (struct transfer){ .fd = batch->members[i]->accepted.fd,
                                          .bytes = batch->messages[i],
                                          .size = BATCH_MESSAGE_SIZE };
    if (!ring_receive(batch->ring, transfers, count))
        give_up_ring(batch);
    for (unsigned i = 0; i < count; i++)
        connection_feed(batch->members[i], &transfers[i]);
}

static void send_together(struct batch *batch, unsigned count)
{
    struct connection *senders[RING_CAPACITY];
    struct transfer transfers[RING_CAPACITY];
    unsigned sender_count = 0;
    for (unsigned i = 0; i < count; i++) {
        struct connection *member = batch->members[i];
        if (!member->pending)
            continue;
        senders[sender_count] = member;
        transfers[sender_count++] = (struct transfer){ .fd = member->accepted.fd,
                                                       .bytes = member->pending->bytes,
                                                       .size = member->pending->size };
    }
    if (!ring_send(batch->ring, transfers, sender_count))
        give_up_ring(batch);
    for (unsigned i = 0; i < sender_count; i++)
        connection_note_sent(senders[i], transfers[i].result);
}

void batch_run(struct batch *batch)
{
    unsigned count = batch->count;
    batch->count = 0;
    for (unsigned i = 0; i < count; i++)
        batch->members[i]->is_batched = false;
    /* Alone, a connection is quicker with the plain calls. */
    if (count == 1) {
        batch->members[0]->stage->read(batch->members[0]);
    } else if (count > 1) {
        receive_together(batch, count);
        if (batch->ring)
            send_together(batch, count);
    }
    for (unsigned i = 0; i < count; i++)
        connection_settle(batch->members[i]);
}
