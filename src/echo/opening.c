#include "echo/opening.h"

#include "base/socket.h"
#include "echo/direct.h"
#include "echo/greet.h"
#include "echo/handshake.h"
#include "echo/keep.h"
#include "echo/plain.h"
#include "echo/proxy.h"
#include "echo/shaped.h"
#include "echo/timer.h"

void opening_begin(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    connection->transport = &plain_transport;
    if (settings->tcp_keepalive)
        socket_keep_alive(connection->accepted.fd, settings->tcp_keepalive);
    if (settings->proxy_protocol || settings->ssl) {
        nanos timeout = settings->handshake_timeout;
        timer_set_deadline(connection, timeout ? connection->opened_at + timeout : NEVER);
    }
    if (settings->proxy_protocol)
        proxy_begin(connection);
    else
        opening_know_client(connection);
}

void opening_know_client(struct connection *connection)
{
    connection_announce(connection);
    if (connection_settings(connection)->ssl)
        handshake_begin(connection);
    else
        opening_finish(connection);
}

void opening_finish(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (settings->greeting.template)
        greet(connection);
    if (shaped_is_wanted(settings))
        shaped_begin(connection);
    else
        direct_begin(connection);
    keep_if_possible(connection);
}

void opening_expire(struct connection *connection)
{
    connection_close(connection, CLOSED_HANDSHAKE_TIMEOUT);
}
