#include "echod/stream/batch.h"

#include "echod/stream/input.h"
#include "echod/stream/output.h"

static void give_up_ring(struct stream_context *context)
{
    log_debug("io_uring unused", field_errno());
    ring_close(context->ring);
    context->ring = NULL;
}

void batch_open_ring(struct stream_context *context)
{
    context->ring = ring_open();
    if (!context->ring)
        give_up_ring(context);
}

static void exchange_one_by_one(struct connection *const *members, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        input_read(members[i], input_read_size(members[i], SMALL_READ_SIZE));
        output_flush(members[i]);
    }
}

static void exchange_together(struct stream_context *context, struct connection *const *members,
                              unsigned count)
{
    struct transfer reads[RING_CAPACITY];
    for (size_t i = 0; i < count; i++)
        reads[i] = (struct transfer){ .fd = members[i]->accepted.fd,
                                      .bytes = context->buffers->received + i * SMALL_READ_SIZE,
                                      .size = input_read_size(members[i], SMALL_READ_SIZE) };
    if (!ring_receive(context->ring, reads, count))
        give_up_ring(context);

    struct connection *senders[RING_CAPACITY];
    struct transfer sends[RING_CAPACITY];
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

void batch_exchange(struct stream_context *context, struct connection *const *members,
                    unsigned count)
{
    /* Alone, a connection is quicker with the plain calls. */
    if (context->ring && count > 1)
        exchange_together(context, members, count);
    else
        exchange_one_by_one(members, count);
}
