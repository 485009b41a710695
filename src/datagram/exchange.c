#include "datagram/exchange.h"

#include "base/socket.h"
#include "datagram/answer.h"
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
    counter_add(&outcome_counters(entry)->received_bytes, datagram->size);
    if (log_enabled(LEVEL_TRACE))
        log_hex_dump(&client, 0, datagram->bytes, datagram->size,
                     FIELDS(field_text("listener", entry->listener->name)));
    enum drop_reason reason = guard_judge(context, entry, datagram, &client);
    if (reason != NOT_DROPPED)
        outcome_drop(context, entry, reason, &client, 1);
    return reason == NOT_DROPPED;
}

bool exchange_batch(struct datagram_context *context, struct watch *watch)
{
    const struct listener_entry *entry = watch->entry;
    struct datagram_buffers *buffers = context->buffers;
    unsigned count = message_receive(entry->socket->fd, &buffers->received);

    struct reply replies[DATAGRAM_BATCH];
    unsigned reply_count = 0;
    char *room = buffers->replies;
    for (unsigned i = 0; i < count; i++) {
        const struct datagram *datagram = &buffers->received.datagrams[i];
        if (!admit(context, entry, datagram))
            continue;
        ssize_t size = answer_make(context, entry, datagram, room);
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
    count_kernel_drops(context, entry);
    return count == DATAGRAM_BATCH;
}
