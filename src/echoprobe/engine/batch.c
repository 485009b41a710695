#include "echoprobe/engine/batch.h"

#include <stdlib.h>

/* Any datagram fits. The spare line spreads the rooms over the sets of the CPU's cache. */
enum { ROOM_SIZE = 65536 + CACHE_LINE };

struct queue {
    struct session *sessions[RING_CAPACITY];
    unsigned count;
    char rooms[RING_CAPACITY][ROOM_SIZE];
};

struct batch {
    struct ring *ring; /* NULL: each session makes its own calls */
    struct queue readers;
    struct queue writers;
};

struct batch *batch_new(struct reactor *reactor)
{
    const struct probe_options *options = reactor->options;
    struct batch *batch = reactor_allocate(reactor, 1, sizeof *batch);
    /* OpenSSL makes its own calls, and those of a stream are large already. */
    bool is_plain = options->transport == TRANSPORT_TCP || options->transport == TRANSPORT_UDP;
    if (batch && is_plain && options->mode == MODE_PING && options->size < ROOM_SIZE &&
        reactor_connections(reactor) > 1)
        batch->ring = ring_open();
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch)
        ring_close(batch->ring);
    free(batch);
}

/* Empties the queue, and returns how many of its sessions are still open. They come first. */
static unsigned take_open(struct queue *queue)
{
    unsigned count = 0;
    for (unsigned i = 0; i < queue->count; i++)
        if (queue->sessions[i]->state == SESSION_OPEN)
            queue->sessions[count++] = queue->sessions[i];
    queue->count = 0;
    return count;
}

/* Each session then finds the result in its wire, and judges it as that of a call of its own. */
static void call_together(struct batch *batch,
                          bool (*call)(struct ring *, struct socket_transfer *, unsigned),
                          struct session **sessions, struct socket_transfer *transfers,
                          unsigned count)
{
    if (!call(batch->ring, transfers, count)) {
        ring_close(batch->ring);
        batch->ring = NULL;
    }
    for (unsigned i = 0; i < count; i++)
        sessions[i]->link.wire.done = &transfers[i];
}

static void run_writes(struct batch *batch)
{
    struct queue *queue = &batch->writers;
    struct socket_transfer transfers[RING_CAPACITY];
    unsigned count = take_open(queue);
    if (batch->ring && count > 1) {
        for (unsigned i = 0; i < count; i++)
            transfers[i] =
                queue->sessions[i]->exchange->next_write(queue->sessions[i], queue->rooms[i]);
        call_together(batch, ring_send, queue->sessions, transfers, count);
    }
    for (unsigned i = 0; i < count; i++) {
        queue->sessions[i]->awaits_batch = false;
        session_write(queue->sessions[i]);
    }
}

static void run_reads(struct batch *batch)
{
    struct queue *queue = &batch->readers;
    struct socket_transfer transfers[RING_CAPACITY];
    unsigned count = take_open(queue);
    for (unsigned i = 0; i < count; i++)
        transfers[i] = (struct socket_transfer){ queue->sessions[i]->link.wire.fd, queue->rooms[i],
                                                 ROOM_SIZE, 0 };
    if (count > 1)
        call_together(batch, ring_receive, queue->sessions, transfers, count);
    for (unsigned i = 0; i < count; i++)
        session_read(queue->sessions[i], queue->rooms[i], ROOM_SIZE);
}

void batch_run(struct batch *batch)
{
    run_reads(batch);
    run_writes(batch);
}

void batch_read(struct batch *batch, struct session *session)
{
    if (batch->ring)
        batch->readers.sessions[batch->readers.count++] = session;
    else
        session_read(session, session->reactor->buffer, PATTERN_SPAN);
    if (!batch->ring || batch->readers.count == RING_CAPACITY)
        batch_run(batch);
}

void batch_send(struct batch *batch, struct session *session, nanos due, nanos sent_at)
{
    if (!session_add_message(session, due, sent_at) || session->awaits_batch)
        return;
    session->awaits_batch = true;
    batch->writers.sessions[batch->writers.count++] = session;
    if (batch->writers.count == RING_CAPACITY)
        run_writes(batch);
}
