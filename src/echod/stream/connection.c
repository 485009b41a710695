#include "echod/stream/connection.h"

#include "echod/client/client.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum ending {
    END_AFTER_SENDING, /* through the closing state */
    END_AT_ONCE,       /* cleanly if no output is dropped, and otherwise with a reset */
    END_IF_DELIVERED,  /* after sending if the client has all its bytes, and otherwise at once */
    END_WITH_RESET,    /* Input or output may be lost, in ways that cannot be counted. */
    END_SILENTLY,      /* The peer has gone, or the socket lives on in the next process. */
};

static const enum ending endings[CLOSE_REASON_COUNT] = {
    [CLOSED_EOF] = END_AFTER_SENDING,         [CLOSED_RESET] = END_SILENTLY,
    [CLOSED_ERROR] = END_WITH_RESET,          [CLOSED_IDLE_TIMEOUT] = END_IF_DELIVERED,
    [CLOSED_HANDSHAKE_TIMEOUT] = END_AT_ONCE, [CLOSED_TLS_ERROR] = END_AFTER_SENDING,
    [CLOSED_PROXY_ERROR] = END_AT_ONCE,       [CLOSED_REFUSED] = END_AT_ONCE,
    [CLOSED_CLOSE_AFTER] = END_AFTER_SENDING, [CLOSED_CLOSE_ON] = END_AFTER_SENDING,
    [CLOSED_SHUTDOWN] = END_AFTER_SENDING,    [CLOSED_SHUTDOWN_TIMEOUT] = END_AT_ONCE,
    [CLOSED_HANDED_OVER] = END_SILENTLY,      [CLOSED_COMPLETED] = END_AFTER_SENDING,
    [CLOSED_MEMORY] = END_WITH_RESET,         [CLOSED_DROPPED] = END_AFTER_SENDING,
};

void accepted_socket_dismiss(struct server *server, struct accepted_socket *accepted)
{
    /* First, so that a client which sees the close finds its place free. */
    server_dismiss(server, &accepted->client);
    /* A clean end would tell a client that is still owed bytes that it has them all. */
    if (accepted->kept && accepted->kept->unsent_size > 0)
        socket_reset_on_close(accepted->fd);
    close(accepted->fd);
    free(accepted->kept);
}

void connection_start_serving(struct connection *connection)
{
    if (connection->state == STATE_OPENING)
        connection->state = STATE_SERVING;
}

bool connection_has_undelivered_bytes(const struct connection *connection)
{
    return connection->client.held > 0 || socket_unacknowledged(connection->fd) > 0;
}

static enum ending choose_ending(const struct connection *connection, enum close_reason reason)
{
    if (endings[reason] != END_IF_DELIVERED)
        return endings[reason];
    return connection_has_undelivered_bytes(connection) ? END_AT_ONCE : END_AFTER_SENDING;
}

/* A closing connection keeps its reason, except that "eof" would hide that it was then cut short.
 */
static bool replaces_reason(const struct connection *connection, enum ending ending)
{
    bool is_cut_short =
        ending == END_AT_ONCE || (ending != END_AFTER_SENDING && connection->client.held > 0);
    return connection->reason == CLOSED_EOF && is_cut_short;
}

void connection_end(struct connection *connection, enum close_reason reason)
{
    if (connection->state == STATE_CLOSED)
        return;
    enum ending ending = choose_ending(connection, reason);
    if (!connection_is_closing(connection) || replaces_reason(connection, ending))
        connection->reason = reason;

    if (ending == END_WITH_RESET || (ending == END_AT_ONCE && connection->client.held > 0))
        socket_reset_on_close(connection->fd);
    else if (ending == END_AT_ONCE && !connection_is_closing(connection) &&
             connection->transport->send_close)
        connection->transport->send_close(connection);
    connection->state =
        ending == END_AFTER_SENDING ? MAX(connection->state, STATE_CLOSING) : STATE_CLOSED;
}

void connection_fail(struct connection *connection)
{
    if (errno == ENOMEM || errno == ENOSPC)
        client_log_shortage(&connection->client, &connection->context->server->shortages);
    connection_end(connection, errno == ECONNRESET || errno == EPIPE ? CLOSED_RESET : CLOSED_ERROR);
}

void connection_start_lingering(struct connection *connection)
{
    connection->state = STATE_LINGERING;
}

void connection_finish_closing(struct connection *connection)
{
    connection->state = STATE_CLOSED;
}

void connection_charge(struct connection *connection, long long change)
{
    struct client *client = &connection->client;
    memory_charge(&connection->context->server->memory, &client->listener->counters->memory,
                  client->held, change);
    client->held += (uint32_t)change;
}

bool connection_may_hold(const struct connection *connection, size_t size)
{
    const struct client *client = &connection->client;
    return memory_may_hold(&connection->context->server->memory,
                           &client->listener->counters->memory, client->held, (long long)size);
}

size_t connection_room(const struct connection *connection, size_t most)
{
    if (most <= LEAST_ROOM || connection_may_hold(connection, most))
        return most;
    if (connection->filter)
        return LEAST_ROOM;
    /* Output that the kernel takes at once is never held, so a client that reads is not slowed.
     * Half of the send buffer is for the kernel's bookkeeping. */
    int room = memory_counts_sockets(&connection->context->server->memory)
                   ? KERNEL_UNSENT_MAX
                   : socket_get(connection->fd, SOL_SOCKET, SO_SNDBUF) / 2;
    int queued = socket_unacknowledged(connection->fd);
    room = queued == QUEUE_UNKNOWN ? 0 : room - queued;
    return MIN((size_t)MAX(room, LEAST_ROOM), most);
}

struct timing *connection_need_timing(struct connection *connection)
{
    if (connection->timing)
        return connection->timing;
    connection->timing = calloc(1, sizeof *connection->timing);
    if (!connection->timing)
        connection_fail(connection);
    return connection->timing;
}
