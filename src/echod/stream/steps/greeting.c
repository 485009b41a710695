/* The opening step that fills the greeting with the facts of one connection, and sends it. */
#include "echod/client/greeting_facts.h"
#include "echod/stream/steps/step.h"
#include "echod/stream/transport.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

static_assert((size_t)GREETING_MAX <= PAYLOAD_SIZE, "a greeting is made in the payload buffer");

struct source {
    const struct connection *connection;
    struct greeting_facts facts;
};

static size_t get_tlv(const struct proxy_facts *proxy, unsigned type,
                      char value[static GREETING_VALUE_SIZE])
{
    const char *found;
    size_t size = proxy ? proxy_header_find_tlv(proxy->bytes, proxy->size, type, &found) : 0;
    size = MIN(size, GREETING_VALUE_SIZE);
    if (size > 0)
        memcpy(value, found, size);
    return size;
}

static size_t get_field(void *context, enum greeting_field field, unsigned type,
                        char value[static GREETING_VALUE_SIZE])
{
    struct source *source = context;
    if (field == FIELD_PROXY_TLV)
        return get_tlv(source->connection->proxy_facts, type, value);
    return greeting_facts_get(&source->facts, field, type, value);
}

static struct greeting_facts gather_facts(const struct connection *connection)
{
    const struct client *client = &connection->client;
    struct greeting_facts facts = { .listener = client->listener,
                                    .worker = (unsigned)client->worker,
                                    .client = client->address,
                                    .peer = client->address,
                                    .session = transport_tls_session(connection) };
    const struct proxy_facts *proxy = connection->proxy_facts;
    if (proxy)
        address_of_peer(&facts.peer, connection->fd);
    address_of_socket(&facts.server, connection->fd);
    facts.destination =
        proxy && proxy->header.result == PROXY_CLIENT ? proxy->header.destination : facts.server;
    return facts;
}

static bool greeting_applies(const struct listener_settings *settings)
{
    return settings->greeting.template;
}

/* It goes straight to the transport, so faults and the counts of payload leave it out. */
static struct step_result greeting_on_input(struct connection *connection, const char *bytes,
                                            size_t size)
{
    char *line = connection->context->buffers->payload;
    struct source source = { connection, gather_facts(connection) };
    size_t length =
        greeting_render(&connection_settings(connection)->greeting, get_field, &source, line);
    connection->transport->send(connection, line, length);
    return (struct step_result){ STEP_DONE, 0 };
}

const struct step greeting_step = { .applies = greeting_applies, .on_input = greeting_on_input };
