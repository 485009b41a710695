#include "echod/datagram/reply.h"

#include "echod/client/greeting_facts.h"
#include "echod/listener/listen_socket.h"
#include "echod/service/services.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

struct worker_counters *socket_counters(const struct listener_entry *entry)
{
    return entry->listener->counters->by_worker[entry->socket->worker];
}

void datagram_count_received(const struct listener_entry *entry, const struct datagram *datagram)
{
    counter_add(&socket_counters(entry)->received_bytes, datagram->size);
    if (!log_enabled(LEVEL_TRACE))
        return;
    const struct address client = address_from_socket(&datagram->flow.peer);
    log_hex_dump(&client, 0, datagram->bytes, datagram->size,
                 FIELDS(field_text("listener", entry->listener->name)));
}

/* What lets such a datagram in, or its reply out. NULL: there is nothing to advise. */
static const char *remedy_for(const struct listener_entry *entry, enum drop_reason reason,
                              int send_failure)
{
    const struct listener *listener = entry->listener;
    long buffer_size = listener->settings->socket_buffer;
    switch (reason) {
    case DROPPED_ALLOW:
        return "list the client in allow";
    case DROPPED_NOT_LOCAL:
        return "set allow to all of the listener's clients, the local ones too";
    case DROPPED_UDP_RATE:
        return "if the client is no server that would answer, raise udp_rate";
    case DROPPED_LOW_SOURCE_PORT:
    case DROPPED_OWN_SOURCE_PORT:
        return service_amplifies(listener->service, listener_faults(listener))
                   ? "send from another port, since this listener amplifies"
                   : "if the client is no server that would answer, list it in udp_any_source_port";
    case DROPPED_SOCKET_FULL:
        return socket_buffer_remedy(entry->socket->fd, SO_RCVBUF, buffer_size);
    case DROPPED_SEND_FAILED:
        return send_failure == EAGAIN
                   ? socket_buffer_remedy(entry->socket->fd, SO_SNDBUF, buffer_size)
                   : NULL;
    case DROPPED_DTLS_INVALID:
        return "a client whose session has ended must shake hands again; for one that does not "
               "speak DTLS, dtls = false serves UDP in clear text";
    default:
        return NULL;
    }
}

static void drop(struct datagram_context *context, const struct listener_entry *entry,
                 enum drop_reason reason, const struct address *client, uint64_t count,
                 int send_failure)
{
    counter_add(&socket_counters(entry)->dropped[reason], count);
    /* A loss that the settings ask for is nothing to warn of. */
    if (reason == DROPPED_UDP_LOSS)
        return;
    log_limited(&context->server->drops[reason], "datagram dropped",
                field_text("reason", drop_reason_names[reason]),
                field_text("listener", entry->listener->name),
                client ? field_address("client", client) : field_number("count", count),
                field_if(send_failure,
                         field_text("cause", send_failure == EAGAIN ? "the send buffer is full"
                                                                    : strerror(send_failure))),
                field_text("remedy", remedy_for(entry, reason, send_failure)));
}

void datagram_drop(struct datagram_context *context, const struct listener_entry *entry,
                   enum drop_reason reason, const struct address *client, uint64_t count)
{
    drop(context, entry, reason, client, count, 0);
}

void outbox_send(struct datagram_context *context, const struct listener_entry *entry,
                 struct outbox *outbox)
{
    unsigned count = outbox->count;
    outbox->count = 0;
    outbox->size = 0;
    message_send(entry->socket->fd, address_is_wildcard(&entry->socket->address), outbox->replies,
                 count);
    struct worker_counters *counters = socket_counters(entry);
    for (const struct reply *reply = outbox->replies; reply < outbox->replies + count; reply++) {
        if (!reply->failure) {
            bool answers_payload = !reply->overhead || reply->overhead < reply->size;
            counter_add(&counters->sent_bytes, reply->size - reply->overhead);
            counter_add(&counters->datagrams, answers_payload && !reply->is_duplicate);
        } else if (!reply->is_duplicate) {
            const struct address client = address_from_socket(&reply->flow->peer);
            drop(context, entry, DROPPED_SEND_FAILED, &client, 1, reply->failure);
        }
    }
}

const struct listener_entry *socket_successor(const struct listener_set *set,
                                              const struct listener_entry *entry)
{
    const struct listener_entry *found = listener_set_find_socket(set, entry->socket);
    return found && counters_of_worker(found->listener->counters, (unsigned)entry->socket->worker)
               ? found
               : NULL;
}

struct draft {
    const char *request;
    char *room;
    struct reply reply;
};

static void add_to_draft(void *target, const char *bytes, size_t size)
{
    struct draft *draft = target;
    struct reply *reply = &draft->reply;
    /* An echo needs no copy. */
    if (!reply->bytes && bytes == draft->request) {
        reply->bytes = bytes;
        reply->size = size;
        return;
    }
    if (reply->bytes == draft->request)
        memcpy(draft->room, reply->bytes, reply->size);
    size = MIN(size, DATAGRAM_SIZE_MAX - reply->size);
    memcpy(draft->room + reply->size, bytes, size);
    reply->bytes = draft->room;
    reply->size += size;
}

static bool asks_for_greeting(const struct listener *listener, const struct datagram *datagram)
{
    static const char question[] = "WHO?";
    return listener->settings->udp_greeting.template && datagram->size >= strlen(question) &&
           memcmp(datagram->bytes, question, strlen(question)) == 0;
}

size_t reply_render_greeting(struct datagram_context *context, const struct listener_entry *entry,
                             const struct greeting *greeting, const struct flow *flow,
                             const SSL *session)
{
    struct greeting_facts facts = { .listener = entry->listener,
                                    .worker = (unsigned)entry->socket->worker,
                                    .client = address_from_socket(&flow->peer),
                                    .server = flow->asked,
                                    .session = session };
    facts.server.port = entry->socket->address.port;
    facts.peer = facts.client;
    facts.destination = facts.server;
    return greeting_render(greeting, greeting_facts_get, &facts, context->buffers->greeting);
}

bool reply_is_due(const struct listener *listener, const struct datagram *datagram)
{
    return listener->service->on_datagram || asks_for_greeting(listener, datagram);
}

struct reply reply_make(struct datagram_context *context, const struct listener_entry *entry,
                        const struct datagram *datagram, const SSL *session, char *room)
{
    const struct listener *listener = entry->listener;
    struct draft draft = { .request = datagram->bytes, .reply.flow = &datagram->flow };
    draft.room = room;
    if (asks_for_greeting(listener, datagram)) {
        size_t size = reply_render_greeting(context, entry, &listener->settings->udp_greeting,
                                            &datagram->flow, session);
        /* The greeting is cut to the size of the request, so that it cannot amplify a flood. */
        add_to_draft(&draft, context->buffers->greeting, MIN(size, datagram->size));
    } else if (listener->service->on_datagram) {
        struct service_io io = { .settings = listener->settings,
                                 .send = add_to_draft,
                                 .target = &draft };
        listener->service->on_datagram(&io, datagram->bytes, datagram->size);
    }
    return draft.reply;
}
