#include "stream/transport_tls.h"

#include "stream/output.h"
#include "tls/error.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>

static_assert(PAYLOAD_SIZE > BULK_READ_SIZE + TLS_RECORD_SIZE, "tls_session_read needs the room");

static void transmit(void *connection, const void *records, size_t size)
{
    output_write(connection, records, size);
}

static struct tls_wire wire_of(struct connection *connection, const char *received, size_t size)
{
    return (struct tls_wire){ received, size, transmit, connection };
}

static void end_on_error(struct connection *connection, enum close_reason reason)
{
    if (tls_error_is_shortage())
        connection_fail(connection);
    const struct accepted_socket *accepted = &connection->accepted;
    const char *cause = tls_error_take();
    /* Scripts may rely on this order of the fields, which is not that of log_connection. */
    log_debug("tls failed", field_address("client", &accepted->client), field_text("cause", cause),
              field_text("listener", accepted->listener->name), field_number("id", accepted->id));
    connection_end(connection, reason);
}

static struct payload tls_decode(struct connection *connection, const char *received, size_t size)
{
    SSL *session = connection->transport_state;
    char *bytes = connection->context->buffers->payload;
    struct payload payload = { .bytes = bytes };
    /* A connection that is closing after a failure has nothing more to decrypt. */
    if (connection->state == STATE_CLOSING && !SSL_is_init_finished(session))
        return payload;
    struct tls_wire wire = wire_of(connection, received, size);
    enum tls_result result = tls_session_read(session, &wire, bytes, PAYLOAD_SIZE, &payload.size);
    /* The session cannot write after an error, so output that waits for a fault is lost. */
    if (result == TLS_FAILED) {
        bool loses_output = connection->buffered > 0 && connection->fault_queue;
        end_on_error(connection, CLOSED_TLS_ERROR);
        if (loses_output)
            connection_end(connection, CLOSED_ERROR);
    }
    payload.is_last = result == TLS_CLOSED;
    return payload;
}

static void tls_send(struct connection *connection, const char *payload, size_t size)
{
    struct tls_wire wire = wire_of(connection, NULL, 0);
    if (!tls_session_write(connection->transport_state, &wire, payload, size))
        end_on_error(connection, CLOSED_ERROR);
}

static void tls_send_close(struct connection *connection)
{
    struct tls_wire wire = wire_of(connection, NULL, 0);
    tls_session_close(connection->transport_state, &wire);
}

static void tls_release(struct connection *connection)
{
    SSL_free(connection->transport_state);
}

static const struct transport tls_transport = {
    .decode = tls_decode,
    .send = tls_send,
    .send_close = tls_send_close,
    .release = tls_release,
};

bool transport_tls_start(struct connection *connection)
{
    connection->transport_state = tls_session_accept(connection->accepted.listener->tls);
    if (!connection->transport_state) {
        errno = ENOMEM;
        connection_fail(connection);
        return false;
    }
    connection->transport = &tls_transport;
    return true;
}

SSL *transport_tls_session(const struct connection *connection)
{
    return connection->transport == &tls_transport ? connection->transport_state : NULL;
}

enum tls_result transport_tls_handshake(struct connection *connection, const char *received,
                                        size_t size, size_t *used)
{
    struct tls_wire wire = wire_of(connection, received, size);
    enum tls_result result = tls_session_handshake(connection->transport_state, &wire);
    *used = size - wire.received_size;
    return result;
}
