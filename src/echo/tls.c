#include "echo/tls.h"

#include "echo/closing.h"
#include "echo/opening.h"
#include "proto/tls_error.h"
#include "proto/tls_session.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>

enum { HANDSHAKE_LOG_BURST = 10 };

static_assert(SCRATCH_SIZE > TURN_SIZE + TLS_RECORD_SIZE, "tls_session_read needs the room");

/* Gathers the records of one call, so that they share one send. */
struct exchange {
    struct tls_wire wire;
    struct connection *connection;
    size_t gathered;
};

static void send_gathered(struct exchange *exchange)
{
    if (exchange->gathered > 0)
        connection_write(exchange->connection, exchange->connection->worker->scratch->records,
                         exchange->gathered);
    exchange->gathered = 0;
}

static void gather(void *context, const void *record, size_t size)
{
    struct exchange *exchange = context;
    if (exchange->gathered + size > SCRATCH_SIZE)
        send_gathered(exchange);
    if (size > SCRATCH_SIZE) {
        connection_write(exchange->connection, record, size);
        return;
    }
    memcpy(exchange->connection->worker->scratch->records + exchange->gathered, record, size);
    exchange->gathered += size;
}

static struct tls_wire *open_exchange(struct exchange *exchange, struct connection *connection,
                                      size_t received)
{
    *exchange = (struct exchange){
        .wire = { connection->worker->scratch->received, received, gather, exchange },
        .connection = connection,
    };
    return &exchange->wire;
}

static void end_on_error(struct connection *connection)
{
    const char *cause = tls_error_take();
    log_debug("tls failed client=%s cause=%s", ADDRESS_TEXT(&connection->arrival.client),
              QUOTED(cause));
    closing_begin(connection, CLOSED_TLS_ERROR);
}

static struct input tls_receive(struct connection *connection)
{
    char *text = connection->worker->scratch->text;
    struct exchange exchange;
    open_exchange(&exchange, connection, connection_read(connection, TURN_SIZE, 0));
    size_t size;
    enum tls_result result =
        tls_session_read(connection->transport_state, &exchange.wire, text, SCRATCH_SIZE, &size);
    send_gathered(&exchange);
    if (result == TLS_FAILED) {
        end_on_error(connection);
        return (struct input){ text, 0, true };
    }
    /* OpenSSL never learns of a bare FIN, after which it would refuse to write. */
    return (struct input){ text, size, result == TLS_CLOSED || connection->peer_has_ended };
}

static void tls_send(struct connection *connection, const char *text, size_t size)
{
    struct exchange exchange;
    bool written = tls_session_write(connection->transport_state,
                                     open_exchange(&exchange, connection, 0), text, size);
    send_gathered(&exchange);
    if (!written)
        connection_close(connection, CLOSED_TLS_ERROR);
}

static void tls_say_goodbye(struct connection *connection)
{
    struct exchange exchange;
    tls_session_close(connection->transport_state, open_exchange(&exchange, connection, 0));
    send_gathered(&exchange);
}

static void tls_release(struct connection *connection)
{
    SSL_free(connection->transport_state);
}

static const struct transport tls_transport = { tls_receive, tls_send, tls_say_goodbye,
                                                tls_release };

/* Only now, so that a health check that connects and closes costs no session. */
static bool ensure_session(struct connection *connection)
{
    if (connection->transport_state)
        return true;
    connection->transport_state = tls_session_accept(connection->arrival.profile->tls);
    if (connection->transport_state) {
        connection->transport = &tls_transport;
        return true;
    }
    errno = ENOMEM;
    connection_fail(connection);
    return false;
}

static void refuse_handshake(struct connection *connection)
{
    const char *cause = tls_error_take();
    log_limited(&connection->worker->service->handshake_failures, HANDSHAKE_LOG_BURST,
                "tls handshake failed listener=%s client=%s reason=%s",
                QUOTED(connection->arrival.profile->name),
                ADDRESS_TEXT(&connection->arrival.client), QUOTED(cause));
    closing_begin(connection, CLOSED_TLS_ERROR);
}

/* Peeks, so that text which follows the handshake stays in the socket for the next stage. */
static void shake_hands(struct connection *connection)
{
    size_t received = connection_read(connection, TURN_SIZE, MSG_PEEK);
    if (connection->peer_has_ended)
        closing_begin(connection, CLOSED_EOF);
    if (received == 0 || !ensure_session(connection))
        return;

    struct exchange exchange;
    enum tls_result result = tls_session_handshake(connection->transport_state,
                                                   open_exchange(&exchange, connection, received));
    send_gathered(&exchange);
    if (received > exchange.wire.received_size)
        connection_read(connection, received - exchange.wire.received_size, MSG_TRUNC);
    if (result == TLS_FAILED)
        refuse_handshake(connection);
    else if (result == TLS_DONE)
        opening_continue(connection);
}

static const struct stage handshake_stage = { .read = shake_hands, .expired = opening_expire };

void tls_begin(struct connection *connection)
{
    connection_enter(connection, &handshake_stage, NULL);
}
