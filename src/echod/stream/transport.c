#include "echod/stream/transport.h"

#include "echod/client/client.h"
#include "echod/client/handshake_log.h"
#include "echod/stream/faults/filter.h"
#include "echod/stream/output.h"
#include "lib/tls/error.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <stdlib.h>

static struct payload plain_decode(struct connection *connection, const char *wire, size_t size)
{
    return (struct payload){ .bytes = wire, .size = size };
}

static void write_to_wire(struct connection *connection, const char *bytes, size_t size)
{
    if (connection->filter)
        size = filter_output(connection, LAYER_WIRE, bytes, size);
    output_write(connection, bytes, size);
}

const struct transport plain_transport = { .decode = plain_decode, .send = write_to_wire };

static_assert(PAYLOAD_SIZE > BULK_READ_SIZE + TLS_RECORD_SIZE, "tls_session_read needs the room");

struct tls_state {
    SSL *session;
    /* The largest record to send follows the largest that the client has sent, since a small device
     * may have no buffer for more. */
    size_t record_size;
    bool is_mid_record;
};

static void transmit(void *connection, const void *records, size_t size)
{
    write_to_wire(connection, records, size);
}

static struct tls_wire wire_of(struct connection *connection, const char *received, size_t size)
{
    return (struct tls_wire){
        .received = received, .received_size = size, .transmit = transmit, .context = connection
    };
}

static void end_on_error(struct connection *connection, enum close_reason reason)
{
    if (tls_error_is_shortage())
        connection_fail(connection);
    client_log_tls_failure(&connection->client);
    connection_end(connection, reason);
}

static struct payload tls_decode(struct connection *connection, const char *received, size_t size)
{
    struct tls_state *state = connection->transport_state;
    char *bytes = connection->context->buffers->payload;
    struct payload payload = { .bytes = bytes };
    /* A connection that is closing after a failure has nothing more to decrypt. */
    if (connection_is_closing(connection) && !SSL_is_init_finished(state->session))
        return payload;
    struct tls_wire wire = wire_of(connection, received, size);
    enum tls_result result = tls_session_read(state->session, &wire, bytes, PAYLOAD_SIZE,
                                              &payload.size, &state->record_size);
    state->is_mid_record = wire.has_run_dry;
    if (wire.has_refused_renegotiation)
        handshake_log_renegotiation(connection->context->server, &connection->client);
    /* The session cannot write after an error, so output that waits for a fault is lost. */
    if (result == TLS_FAILED) {
        bool loses_output = filter_facts(connection).held[LAYER_PAYLOAD] > 0;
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
    const struct tls_state *state = connection->transport_state;
    /* A service that streams unasked echoes nothing, and small records would only slow it. */
    bool is_streaming = connection->service->on_writable && connection->state != STATE_OPENING;
    long chosen = connection_settings(connection)->ssl_record_size;
    size_t matched = is_streaming ? TLS_RECORD_SIZE : state->record_size;
    if (!tls_session_write(state->session, &wire, payload, size,
                           chosen == NO_NUMBER ? matched : (size_t)chosen))
        end_on_error(connection, CLOSED_ERROR);
}

static void tls_send_close(struct connection *connection)
{
    struct tls_wire wire = wire_of(connection, NULL, 0);
    tls_session_close(transport_tls_session(connection), &wire);
}

static void tls_release(struct connection *connection)
{
    tls_session_free(transport_tls_session(connection));
    free(connection->transport_state);
    connection->transport = &plain_transport;
}

static const struct transport tls_transport = {
    .decode = tls_decode,
    .send = tls_send,
    .send_close = tls_send_close,
    .release = tls_release,
};

bool transport_tls_start(struct connection *connection)
{
    if (!server_admit_to_memory(connection->context->server, &connection->client)) {
        connection_end(connection, CLOSED_MEMORY);
        return false;
    }
    struct tls_state *state = malloc(sizeof *state);
    SSL *session = state ? tls_session_accept(connection->client.listener->tls) : NULL;
    if (!session) {
        free(state);
        errno = ENOMEM;
        connection_fail(connection);
        return false;
    }
    *state = (struct tls_state){ .session = session, .record_size = TLS_SMALL_RECORD_SIZE };
    connection->transport_state = state;
    connection->transport = &tls_transport;
    return true;
}

SSL *transport_tls_session(const struct connection *connection)
{
    const struct tls_state *state = connection->transport_state;
    return connection->transport == &tls_transport ? state->session : NULL;
}

enum tls_result transport_tls_handshake(struct connection *connection, const char *received,
                                        size_t size, size_t *used)
{
    struct tls_wire wire = wire_of(connection, received, size);
    enum tls_result result = tls_session_handshake(transport_tls_session(connection), &wire);
    *used = size - wire.received_size;
    return result;
}

bool transport_holds_input(const struct connection *connection)
{
    const struct tls_state *state = connection->transport_state;
    return connection->transport == &tls_transport &&
           (state->is_mid_record || !SSL_is_init_finished(state->session));
}
