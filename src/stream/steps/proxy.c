/* The opening step that reads the PROXY header, and admits the client that the header names. */
#include "proto/proxy_header.h"
#include "stream/connection_log.h"
#include "stream/steps/step.h"

#include <stdlib.h>

static bool proxy_applies(const struct listener_settings *settings)
{
    return settings->proxy_protocol;
}

static bool admit(struct connection *connection, const struct proxy_header *header)
{
    struct accepted_socket *accepted = &connection->accepted;
    if (header->result == PROXY_CLIENT)
        accepted->client = header->source;
    connection->is_health_check = header->result == PROXY_LOCAL;
    const struct applicant applicant = { accepted->listener, &accepted->client, accepted->id };
    return connection->is_health_check ||
           admit_client(&connection->context->server->admission, &applicant, &accepted->ticket);
}

static struct step_result proxy_on_input(struct connection *connection, const char *bytes,
                                         size_t size)
{
    if (size == 0)
        return (struct step_result){ STEP_MORE, 0 };
    if (!connection->step_state)
        connection->step_state = calloc(1, sizeof(struct proxy_header));
    struct proxy_header *header = connection->step_state;
    if (!header) {
        connection_fail(connection);
        return (struct step_result){ STEP_FAILED, 0 };
    }

    size_t used = proxy_header_feed(header, bytes, size);
    if (header->result == PROXY_INCOMPLETE)
        return (struct step_result){ STEP_MORE, used };
    if (header->result != PROXY_MALFORMED && admit(connection, header))
        return (struct step_result){ STEP_DONE, used };
    connection_end(connection,
                   header->result == PROXY_MALFORMED ? CLOSED_PROXY_ERROR : CLOSED_REFUSED);
    return (struct step_result){ STEP_FAILED, used };
}

static void proxy_on_leave(struct connection *connection)
{
    /* Only now is the real client known. */
    log_opened(&connection->accepted);
    bool is_cut_short = connection->state == STATE_CLOSING && connection->reason == CLOSED_EOF &&
                        connection->step_state;
    if (is_cut_short)
        connection_end(connection, CLOSED_PROXY_ERROR);
}

const struct step proxy_step = {
    .applies = proxy_applies,
    .on_input = proxy_on_input,
    .on_leave = proxy_on_leave,
};
