#include "echod/datagram/exchange.h"

#include "echod/datagram/answer.h"
#include "echod/datagram/dtls/input.h"
#include "echod/datagram/faults.h"
#include "echod/datagram/guard.h"
#include "echod/datagram/outcome.h"
#include "lib/base/socket.h"

#include <sys/param.h>

/* The kernel has one count for all its drops. It drops for lack of room as a datagram arrives, and
 * for a wrong checksum as the datagram is read. The buffer empties only by reads, so one that has
 * overflowed since the last read is still full before this one. */
static bool has_overflowed(const struct listen_socket *socket, const struct receive_buffer *before,
                           const struct receive_buffer *after)
{
    bool dropped_on_arrival = before->drops != socket->drops_counted && before->used > 0;
    return (dropped_on_arrival && before->used + 2 * DATAGRAM_SIZE_MAX > before->size) ||
           MAX(before->used, after->used) > before->size / 2;
}

/* The kernel drops for lack of room only while datagrams wait, so a read follows its last drop. */
static unsigned receive(struct datagram_context *context, const struct listener_entry *entry,
                        unsigned most)
{
    struct listen_socket *socket = entry->socket;
    const struct receive_buffer before = socket_receive_buffer(socket->fd);
    unsigned count = message_receive(socket->fd, &context->buffers->received, most);
    const struct receive_buffer after = socket_receive_buffer(socket->fd);
    if (after.drops != socket->drops_counted)
        outcome_drop(context, entry,
                     has_overflowed(socket, &before, &after) ? DROPPED_SOCKET_FULL : DROPPED_KERNEL,
                     NULL, after.drops - socket->drops_counted);
    socket->drops_counted = after.drops;
    return count;
}

static bool admit(struct datagram_context *context, const struct listener_entry *entry,
                  const struct datagram *datagram)
{
    const struct address client = address_from_socket(&datagram->flow.peer);
    enum drop_reason reason = guard_judge(context, entry, datagram, &client);
    if (reason != NOT_DROPPED)
        outcome_drop(context, entry, reason, &client, 1);
    return reason == NOT_DROPPED;
}

static bool exchange_plain(struct datagram_context *context, struct watch *watch)
{
    const struct listener_entry *entry = watch->entry;
    struct datagram_buffers *buffers = context->buffers;
    unsigned count = receive(context, entry, DATAGRAM_BATCH);

    struct reply replies[DATAGRAM_BATCH];
    unsigned reply_count = 0;
    char *room = buffers->replies;
    for (unsigned i = 0; i < count; i++) {
        const struct datagram *datagram = &buffers->received.datagrams[i];
        outcome_receive(entry, datagram);
        if (!admit(context, entry, datagram))
            continue;
        ssize_t size = answer_make(context, entry, datagram, NULL, room);
        const struct reply reply = { .flow = &datagram->flow, .bytes = room, .size = (size_t)size };
        if (size < 0) {
            counter_add(&outcome_counters(entry)->datagrams, 1);
        } else if (faults_are_wanted(entry->listener->settings)) {
            faults_apply(context, watch, reply);
        } else {
            replies[reply_count++] = reply;
            room += size;
        }
    }
    outcome_send(context, entry, replies, reply_count);
    return count == DATAGRAM_BATCH;
}

static bool exchange_dtls(struct datagram_context *context, const struct listener_entry *entry)
{
    /* Any datagram may cost a signature, which takes a thousand times as long as an echo. */
    enum { DTLS_BATCH = 4 };
    struct receive_batch *batch = &context->buffers->received;
    unsigned count = receive(context, entry, DTLS_BATCH);
    for (unsigned i = 0; i < count; i++)
        if (admit(context, entry, &batch->datagrams[i]))
            dtls_input(context, entry, &batch->datagrams[i]);
    return count == DTLS_BATCH;
}

bool exchange_batch(struct datagram_context *context, struct watch *watch)
{
    return watch->entry->listener->dtls ? exchange_dtls(context, watch->entry)
                                        : exchange_plain(context, watch);
}
