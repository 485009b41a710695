#include "echo/proxy.h"

#include "echo/opening.h"
#include "proto/proxy_header.h"

#include <stdlib.h>

enum { PEEK_SIZE = 4096 };

static bool admit(struct connection *connection, const struct proxy_header *header)
{
    struct accepted_socket *accepted = &connection->accepted;
    if (header->result == PROXY_CLIENT)
        accepted->client = header->source;
    connection->is_health_check = header->result == PROXY_LOCAL;
    return connection->is_health_check ||
           admit_client(&connection->worker->server->admission, accepted->listener,
                        &accepted->client, &accepted->ticket);
}

/* Peeks, so that whatever follows the header stays in the socket for the next stage. */
static void read_header(struct connection *connection)
{
    struct proxy_header *header = connection->stage_state;
    size_t received = connection_read(connection, PEEK_SIZE, MSG_PEEK);
    if (connection->peer_has_ended)
        connection_close(connection, header->size > 0 ? CLOSED_PROXY_ERROR : CLOSED_EOF);
    if (received == 0)
        return;
    connection_read(connection,
                    proxy_header_feed(header, connection->worker->scratch->received, received),
                    MSG_TRUNC);
    if (header->result == PROXY_INCOMPLETE)
        return;
    if (header->result == PROXY_MALFORMED)
        connection_close(connection, CLOSED_PROXY_ERROR);
    else if (!admit(connection, header))
        connection_close(connection, CLOSED_REFUSED);
    else
        opening_know_client(connection);
}

static const struct stage proxy_stage = {
    .read = read_header,
    .expired = opening_expire,
    .leave = connection_free_stage_state,
};

void proxy_begin(struct connection *connection)
{
    struct proxy_header *header = calloc(1, sizeof *header);
    if (header)
        connection_enter(connection, &proxy_stage, header);
    else
        connection_fail(connection);
}
