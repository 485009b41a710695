#include "datagram/answer.h"

#include "listener/greeting_facts.h"

#include <string.h>
#include <sys/param.h>

struct draft {
    char *bytes;
    size_t size;
    bool has_begun;
};

static void add_to_draft(void *target, const char *bytes, size_t size)
{
    struct draft *draft = target;
    size = MIN(size, DATAGRAM_SIZE_MAX - draft->size);
    memcpy(draft->bytes + draft->size, bytes, size);
    draft->size += size;
    draft->has_begun = true;
}

static bool asks_who(const struct listener *listener, const struct datagram *datagram)
{
    static const char question[] = "WHO?";
    return listener->settings->udp_greeting.template && datagram->size >= strlen(question) &&
           memcmp(datagram->bytes, question, strlen(question)) == 0;
}

/* It is cut to the size of the request, so that it cannot amplify a flood. */
static void greet(struct datagram_context *context, const struct listener_entry *entry,
                  const struct datagram *datagram, struct draft *draft)
{
    struct greeting_facts facts = { .listener = entry->listener,
                                    .worker = (unsigned)entry->socket->worker,
                                    .client = address_from_socket(&datagram->flow.peer),
                                    .server = datagram->flow.asked };
    facts.server.port = entry->socket->address.port;
    facts.peer = facts.client;
    facts.destination = facts.server;
    char *line = context->buffers->greeting;
    size_t size =
        greeting_render(&entry->listener->settings->udp_greeting, greeting_facts_get, &facts, line);
    add_to_draft(draft, line, MIN(size, datagram->size));
}

bool answer_is_due(const struct listener *listener, const struct datagram *datagram)
{
    return listener->service->on_datagram || asks_who(listener, datagram);
}

ssize_t answer_make(struct datagram_context *context, const struct listener_entry *entry,
                    const struct datagram *datagram, char *reply)
{
    const struct listener *listener = entry->listener;
    struct draft draft = { 0 };
    draft.bytes = reply;
    if (asks_who(listener, datagram)) {
        greet(context, entry, datagram, &draft);
    } else if (listener->service->on_datagram) {
        struct service_io io = { .settings = listener->settings,
                                 .send = add_to_draft,
                                 .target = &draft };
        listener->service->on_datagram(&io, datagram->bytes, datagram->size);
    }
    return draft.has_begun ? (ssize_t)draft.size : -1;
}
