#include "echo/opening.h"

#include "base/socket.h"
#include "echo/direct.h"
#include "echo/plain.h"
#include "echo/timer.h"
#include "echo/tls.h"

void opening_begin(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    connection->transport = &plain_transport;
    if (settings->tcp_keepalive)
        socket_keep_alive(connection->arrival.fd, settings->tcp_keepalive);
    if (!settings->ssl) {
        opening_continue(connection);
        return;
    }
    tls_begin(connection);
    nanos timeout = settings->handshake_timeout;
    timer_set_deadline(connection, timeout ? connection->opened_at + timeout : NEVER);
}

void opening_continue(struct connection *connection)
{
    direct_begin(connection);
}

void opening_expire(struct connection *connection)
{
    connection_close(connection, CLOSED_HANDSHAKE_TIMEOUT);
}
