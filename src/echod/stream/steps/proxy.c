/* The opening steps that read the PROXY header, and admit the client that the header names. */
#include "echod/client/client.h"
#include "echod/stream/steps/step.h"

#include <stdlib.h>
#include <string.h>

static bool proxy_applies(const struct listener_settings *settings)
{
    return settings->proxy_protocol;
}

static bool admit(struct connection *connection, const struct proxy_header *header)
{
    if (header->result == PROXY_CLIENT)
        connection->client.address = header->source;
    connection->is_health_check = header->result == PROXY_LOCAL;
    return connection->is_health_check ||
           admit_address(&connection->context->server->admission, &connection->client);
}

/* Makes the facts, or more room in them. NULL: the connection has ended. */
static struct proxy_facts *grow_facts(struct connection *connection, size_t more)
{
    struct proxy_facts *before = connection->proxy_facts;
    bool is_new = !before;
    struct proxy_facts *facts = realloc(before, sizeof *facts + (is_new ? 0 : before->size) + more);
    if (!facts) {
        connection_fail(connection);
        return NULL;
    }
    if (is_new)
        *facts = (struct proxy_facts){ 0 };
    return connection->proxy_facts = facts;
}

/* False: the connection has ended. */
static bool keep_bytes(struct connection *connection, const char *bytes, size_t size)
{
    if (!greeting_uses_tlvs(&connection_settings(connection)->greeting))
        return true;
    struct proxy_facts *facts = grow_facts(connection, size);
    if (facts) {
        memcpy(facts->bytes + facts->size, bytes, size);
        facts->size += size;
    }
    return facts;
}

static struct step_result proxy_on_input(struct connection *connection, const char *bytes,
                                         size_t size)
{
    if (size == 0)
        return (struct step_result){ STEP_MORE, 0 };
    if (!connection->proxy_facts && !grow_facts(connection, 0))
        return (struct step_result){ STEP_FAILED, 0 };
    size_t used = proxy_header_feed(&connection->proxy_facts->header, bytes, size);
    if (!keep_bytes(connection, bytes, used))
        return (struct step_result){ STEP_FAILED, used };

    const struct proxy_header *header = &connection->proxy_facts->header;
    if (header->result == PROXY_INCOMPLETE)
        return (struct step_result){ STEP_MORE, used };
    if (header->result != PROXY_MALFORMED && admit(connection, header))
        return (struct step_result){ STEP_DONE, used };
    connection_end(connection,
                   header->result == PROXY_MALFORMED ? CLOSED_PROXY_ERROR : CLOSED_REFUSED);
    return (struct step_result){ STEP_FAILED, used };
}

static void warn_of_header(const struct connection *connection, const char *cause)
{
    struct log_limit *limit = &connection->context->server->proxy_failures;
    if (log_limit_allows(limit, 1))
        client_log(&connection->client,
                   (struct log_record){ .level = LEVEL_WARNING,
                                        .message = "PROXY header refused",
                                        .fields = FIELDS(field_text("cause", cause)),
                                        .limit = limit });
}

static void proxy_on_leave(struct connection *connection)
{
    /* Only now is the real client known. */
    client_log_opened(&connection->client);
    /* A health check that only connects has sent nothing to find fault with. */
    if (!connection->proxy_facts || connection->state == STATE_OPENING)
        return;
    const struct proxy_header *header = &connection->proxy_facts->header;
    if (header->result == PROXY_MALFORMED) {
        warn_of_header(connection, header->problem);
    } else if (connection->reason == CLOSED_HANDSHAKE_TIMEOUT) {
        warn_of_header(connection, "the rest did not come within handshake_timeout");
    } else if (connection->reason == CLOSED_EOF) {
        warn_of_header(connection, "the stream ended within the header");
        connection_end(connection, CLOSED_PROXY_ERROR);
    }
}

const struct step proxy_step = {
    .applies = proxy_applies,
    .on_input = proxy_on_input,
    .on_leave = proxy_on_leave,
};

static void refuse_local(struct connection *connection)
{
    admit_address(&connection->context->server->admission, &connection->client);
    connection_end(connection, CLOSED_REFUSED);
}

/* A LOCAL header names no client. A health check sends one, but so does HAProxy for a client of a
 * Unix socket. So unless the lists admit the proxy itself, the connection opens, which is all that
 * a check needs, and never reaches the service. */
static struct step_result local_on_input(struct connection *connection, const char *bytes,
                                         size_t size)
{
    const struct client *client = &connection->client;
    if (!connection->is_health_check ||
        access_admits(listener_access(client->listener, &client->address)))
        return (struct step_result){ STEP_DONE, 0 };
    const struct payload payload = connection->transport->decode(connection, bytes, size);
    if (payload.size > 0)
        refuse_local(connection);
    else if (payload.is_last)
        connection_end(connection, CLOSED_EOF);
    return (struct step_result){ connection->state == STATE_OPENING ? STEP_MORE : STEP_FAILED,
                                 size };
}

/* A client that waits for chargen or daytime sends nothing. */
static void local_on_leave(struct connection *connection)
{
    if (connection->state != STATE_OPENING && connection->reason == CLOSED_HANDSHAKE_TIMEOUT)
        refuse_local(connection);
}

const struct step local_step = {
    .applies = proxy_applies,
    .on_input = local_on_input,
    .on_leave = local_on_leave,
};
