#include "datagram/outcome.h"

struct worker_counters *outcome_counters(const struct listener_entry *entry)
{
    return entry->listener->counters->by_worker[entry->socket->worker];
}

void outcome_receive(const struct listener_entry *entry, const struct datagram *datagram)
{
    counter_add(&outcome_counters(entry)->received_bytes, datagram->size);
    if (!log_enabled(LEVEL_TRACE))
        return;
    const struct address client = address_from_socket(&datagram->flow.peer);
    log_hex_dump(&client, 0, datagram->bytes, datagram->size,
                 FIELDS(field_text("listener", entry->listener->name)));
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
            bool answers_payload = !reply->overhead || reply->overhead < reply->size;
            counter_add(&counters->sent_bytes, reply->size - reply->overhead);
            counter_add(&counters->datagrams, answers_payload && !reply->is_duplicate);
        } else if (!reply->is_duplicate) {
            const struct address client = address_from_socket(&reply->flow->peer);
            outcome_drop(context, entry, DROPPED_SEND_FAILED, &client, 1);
        }
    }
}

const struct listener_entry *outcome_successor(const struct listener_set *set,
                                               const struct listener_entry *entry)
{
    const struct listen_socket *socket = entry->socket;
    for (const struct listener_entry *each = NULL;
         set && (each = listener_set_next_on_port(set, PROTOCOL_UDP, socket->address.port, each));)
        if (each->socket == socket)
            return counters_of_worker(each->listener->counters, (unsigned)socket->worker) ? each
                                                                                          : NULL;
    return NULL;
}
