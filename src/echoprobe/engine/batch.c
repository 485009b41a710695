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

static void give_up_ring(struct batch *batch)
{
    ring_close(batch->ring);
    batch->ring = NULL;
}

/* Each session finds the ring's result in its wire, and judges it as that of a call of its own. */
static void run_writes(struct batch *batch)
{
    struct session **sessions = batch->writers.sessions;
    struct socket_transfer transfers[RING_CAPACITY];
    unsigned count = take_open(&batch->writers);
    if (batch->ring && count > 1) {
        for (unsigned i = 0; i < count; i++) {
            transfers[i] = sessions[i]->exchange->next_write(sessions[i], batch->writers.rooms[i]);
            sessions[i]->link.wire.done_send = &transfers[i];
        }
        if (!ring_send(batch->ring, transfers, count))
            give_up_ring(batch);
    }
    for (unsigned i = 0; i < count; i++) {
        sessions[i]->is_queued_to_write = false;
        session_write(sessions[i]);
    }
}

static void run_reads(struct batch *batch)
{
    struct session **sessions = batch->readers.sessions;
    struct socket_transfer transfers[RING_CAPACITY];
    unsigned count = take_open(&batch->readers);
    if (batch->ring && count > 1) {
        for (unsigned i = 0; i < count; i++) {
            transfers[i] = (struct socket_transfer){ .fd = sessions[i]->link.wire.fd,
                                                     .bytes = batch->readers.rooms[i],
                                                     .size = ROOM_SIZE };
            sessions[i]->link.wire.done_receive = &transfers[i];
        }
        if (!ring_receive(batch->ring, transfers, count))
            give_up_ring(batch);
    }
    for (unsigned i = 0; i < count; i++) {
        sessions[i]->is_queued_to_read = false;
        /* A batch of writes may have run meanwhile, and failed. */
        if (sessions[i]->state == SESSION_OPEN)
            session_read(sessions[i], batch->readers.rooms[i], ROOM_SIZE);
    }
}

void batch_run(struct batch *batch)
{
    run_reads(batch);
    run_writes(batch);
}

void batch_read(struct batch *batch, struct session *session)
{
    if (!batch->ring) {
        session_read(session, session->reactor->buffer, PATTERN_SPAN);
        batch_run(batch);
        return;
    }
    /* A write that meets a reset reports its session a second time in one turn. */
    if (session->is_queued_to_read)
        return;
    session->is_queued_to_read = true;
    batch->readers.sessions[batch->readers.count++] = session;
    if (batch->readers.count == RING_CAPACITY)
        batch_run(batch);
}

void batch_send(struct batch *batch, struct session *session, nanos due, nanos sent_at)
{
    if (!session_add_message(session, due, sent_at) || session->is_queued_to_write)
        return;
    session->is_queued_to_write = true;
    batch->writers.sessions[batch->writers.count++] = session;
    if (batch->writers.count == RING_CAPACITY)
        run_writes(batch);
}
