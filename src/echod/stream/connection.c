#include "echod/stream/connection.h"

#include "echod/client/connection_log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <stdlib.h>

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
};

void connection_start_serving(struct connection *connection)
{
    if (connection->state == STATE_OPENING)
        connection->state = STATE_SERVING;
}

bool connection_has_undelivered_bytes(const struct connection *connection)
{
    return connection->buffered > 0 || socket_unacknowledged(connection->accepted.fd) > 0;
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
        ending == END_AT_ONCE || (ending != END_AFTER_SENDING && connection->buffered > 0);
    return connection->reason == CLOSED_EOF && is_cut_short;
}

void connection_end(struct connection *connection, enum close_reason reason)
{
    if (connection->state == STATE_CLOSED)
        return;
    enum ending ending = choose_ending(connection, reason);
    if (connection->state != STATE_CLOSING || replaces_reason(connection, ending))
        connection->reason = reason;

    if (ending == END_WITH_RESET || (ending == END_AT_ONCE && connection->buffered > 0))
        socket_reset_on_close(connection->accepted.fd);
    else if (ending == END_AT_ONCE && connection->state != STATE_CLOSING &&
             connection->transport->send_close)
        connection->transport->send_close(connection);
    connection->state = ending == END_AFTER_SENDING ? STATE_CLOSING : STATE_CLOSED;
}

void connection_fail(struct connection *connection)
{
    if (errno == ENOMEM || errno == ENOSPC)
        log_shortage(&connection->accepted, &connection->context->shortages);
    connection_end(connection, errno == ECONNRESET || errno == EPIPE ? CLOSED_RESET : CLOSED_ERROR);
}

void connection_finish_closing(struct connection *connection)
{
    connection->state = STATE_CLOSED;
}

void connection_add_buffered(struct connection *connection, long long change)
{
    connection->buffered += (uint32_t)change;
    buffer_account_add(connection->context->account, change);
}

struct timing *connection_need_timing(struct connection *connection)
{
    if (connection->timing)
        return connection->timing;
    connection->timing = malloc(sizeof *connection->timing);
    if (connection->timing)
        *connection->timing = (struct timing){ .last_activity = clock_now() };
    else
        connection_fail(connection);
    return connection->timing;
}
