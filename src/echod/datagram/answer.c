#include "echod/datagram/answer.h"

#include "echod/client/greeting_facts.h"

#include <string.h>
#include <sys/param.h>

struct draft {
    char *bytes;
    size_t size;
    bool has_reply; /* The service has sent something, which may be an empty datagram. */
};

static void add_to_draft(void *target, const char *bytes, size_t size)
{
    struct draft *draft = target;
    size = MIN(size, DATAGRAM_SIZE_MAX - draft->size);
    memcpy(draft->bytes + draft->size, bytes, size);
    draft->size += size;
    draft->has_reply = true;
}

static bool asks_for_greeting(const struct listener *listener, const struct datagram *datagram)
{
    static const char question[] = "WHO?";
    return listener->settings->udp_greeting.template && datagram->size >= strlen(question) &&
           memcmp(datagram->bytes, question, strlen(question)) == 0;
}

size_t answer_render_greeting(struct datagram_context *context, const struct listener_entry *entry,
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

bool answer_is_due(const struct listener *listener, const struct datagram *datagram)
{
    return listener->service->on_datagram || asks_for_greeting(listener, datagram);
}

ssize_t answer_make(struct datagram_context *context, const struct listener_entry *entry,
                    const struct datagram *datagram, const SSL *session, char *reply)
{
    const struct listener *listener = entry->listener;
    if (asks_for_greeting(listener, datagram)) {
        size_t size = answer_render_greeting(context, entry, &listener->settings->udp_greeting,
                                             &datagram->flow, session);
        /* The greeting is cut to the size of the request, so that it cannot amplify a flood. */
        size = MIN(size, datagram->size);
        memcpy(reply, context->buffers->greeting, size);
        return (ssize_t)size;
    }
    if (!listener->service->on_datagram)
        return -1;

    struct draft draft = { .bytes = reply };
    struct service_io io = { .settings = listener->settings,
                             .send = add_to_draft,
                             .target = &draft };
    listener->service->on_datagram(&io, datagram->bytes, datagram->size);
    return draft.has_reply ? (ssize_t)draft.size : -1;
}
