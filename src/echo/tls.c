#include "echo/tls.h"

#include "echo/closing.h"
#include "tls/error.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>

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
    log_debug("tls failed client=%s cause=%s", ADDRESS_TEXT(&connection->accepted.client),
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

bool tls_start(struct connection *connection)
{
    connection->transport_state = tls_session_accept(connection->accepted.listener->tls);
    if (!connection->transport_state) {
        errno = ENOMEM;
        return false;
    }
    connection->transport = &tls_transport;
    return true;
}

SSL *tls_session_of(const struct connection *connection)
{
    return connection->transport_state;
}

enum tls_result tls_shake_hands(struct connection *connection, size_t received, size_t *taken)
{
    struct exchange exchange;
    enum tls_result result = tls_session_handshake(connection->transport_state,
                                                   open_exchange(&exchange, connection, received));
    send_gathered(&exchange);
    *taken = received - exchange.wire.received_size;
    return result;
}
