#include "datagram/outcome.h"

struct worker_counters *outcome_counters(const struct listener_entry *entry)
{
    return entry->listener->counters->by_worker[entry->socket->worker];
}

void outcome_drop(struct datagram_context *context, const struct listener_entry *entry,
                  enum drop_reason reason, const struct address *client, uint64_t count)
{
    counter_add(&outcome_counters(entry)->dropped[reason], count);
    /* A loss that the settings ask for is nothing to warn of. */
    if (reason != DROPPED_UDP_LOSS)
        log_limited(&context->server->drops[reason], "datagram dropped",
                    field_text("reason", drop_reason_names[reason]),
                    field_text("listener", entry->listener->name),
                    client ? field_address("client", client) : field_number("count", count));
}

void outcome_send(struct datagram_context *context, const struct listener_entry *entry,
                  struct reply *replies, unsigned count)
{
    message_send(entry->socket->fd, address_is_wildcard(&entry->socket->address), replies, count);
    struct worker_counters *counters = outcome_counters(entry);
    for (const struct reply *reply = replies; reply < replies + count; reply++) {
        if (reply->is_sent) {
            counter_add(&counters->sent_bytes, reply->size);
            counter_add(&counters->datagrams, !reply->is_duplicate);
        } else if (!reply->is_duplicate) {
            const struct address client = address_from_socket(&reply->flow->peer);
            outcome_drop(context, entry, DROPPED_SEND_FAILED, &client, 1);
        }
    }
}
