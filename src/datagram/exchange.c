#include "datagram/exchange.h"

#include "base/socket.h"
#include "datagram/answer.h"
#include "datagram/dtls/input.h"
#include "datagram/faults.h"
#include "datagram/guard.h"
#include "datagram/outcome.h"

/* The kernel drops only while datagrams wait, so a batch always follows its last drop. */
static void count_kernel_drops(struct datagram_context *context, const struct listener_entry *entry)
{
    uint32_t total = socket_dropped_datagrams(entry->socket->fd);
    uint32_t fresh = total - entry->socket->drops_counted;
    entry->socket->drops_counted = total;
    if (fresh > 0)
        outcome_drop(context, entry, DROPPED_SOCKET_FULL, NULL, fresh);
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
    unsigned count = message_receive(entry->socket->fd, &buffers->received, DATAGRAM_BATCH);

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
    unsigned count = message_receive(entry->socket->fd, batch, DTLS_BATCH);
    for (unsigned i = 0; i < count; i++)
        if (admit(context, entry, &batch->datagrams[i]))
            dtls_input(context, entry, &batch->datagrams[i]);
    return count == DTLS_BATCH;
}

bool exchange_batch(struct datagram_context *context, struct watch *watch)
{
    bool was_full = watch->entry->listener->dtls ? exchange_dtls(context, watch->entry)
                                                 : exchange_plain(context, watch);
    count_kernel_drops(context, watch->entry);
    return was_full;
}
