#include "echod/stream/serving.h"

#include "echod/stream/faults/filter.h"
#include "lib/base/socket.h"

#include <sys/param.h>

static uint64_t count_produced(const struct connection *connection)
{
    return connection->client.sent +
           (connection->filter ? filter_facts(connection).held[LAYER_PAYLOAD] : 0);
}

static void send_output(void *target, const char *bytes, size_t size)
{
    struct connection *connection = target;
    if (connection->state != STATE_SERVING)
        return;
    if (connection->filter)
        size = filter_output(connection, LAYER_PAYLOAD, bytes, size);
    if (size == 0)
        return;
    connection_count(connection, 0, size);
    connection->transport->send(connection, bytes, size);
}

static struct service_io begin_call(struct connection *connection)
{
    return (struct service_io){ .settings = connection_settings(connection),
                                .position = count_produced(connection),
                                .send = send_output,
                                .target = connection };
}

static void end_call(struct connection *connection, const struct service_io *io)
{
    if (io->is_finished && !filter_facts(connection).is_silent)
        connection_end(connection, CLOSED_COMPLETED);
}

void serving_begin(struct connection *connection)
{
    connection_start_serving(connection);
    if (connection->filter)
        filter_begin_serving(connection);
    const struct service *service = connection->service;
    if (!service->on_open)
        return;
    struct service_io io = begin_call(connection);
    service->on_open(&io);
    end_call(connection, &io);
}

static void give_to_service(struct connection *connection, const char *payload, size_t size)
{
    const struct service *service = connection->service;
    if (!service->on_input)
        return;
    struct service_io io = begin_call(connection);
    service->on_input(&io, payload, size);
    end_call(connection, &io);
}

bool serving_release_held_input(struct connection *connection)
{
    const char *held;
    size_t size = connection->filter ? filter_take_held_input(connection, &held) : 0;
    if (size > 0)
        give_to_service(connection, held, size);
    return size > 0;
}

void serving_push(struct connection *connection, const char *payload, size_t size)
{
    if (connection->filter && !filter_passes_input(connection, payload, size))
        return;
    serving_release_held_input(connection);
    give_to_service(connection, payload, size);
}

void serving_end_input(struct connection *connection)
{
    serving_release_held_input(connection);
    if (connection->filter && filter_end_input(connection))
        return;
    /* A service that needs no input goes on for a client that has only half-closed. */
    if (!connection->service->on_writable)
        connection_end(connection, CLOSED_EOF);
}

bool serving_wants_to_produce(const struct connection *connection)
{
    return connection->service->on_writable && connection->state == STATE_SERVING &&
           connection->client.held == 0 &&
           (!connection->filter || filter_write_room(connection, 1)) &&
           !connection->context->drain_began_at;
}

void serving_produce(struct connection *connection)
{
    /* A socket is writable while a third of its buffer is free. So a quarter fits, and a client
     * that does not read costs no memory. */
    int send_buffer = socket_get(connection->fd, SOL_SOCKET, SO_SNDBUF);
    size_t room = send_buffer > 0 ? MIN((size_t)send_buffer / 4, BULK_READ_SIZE) : SMALL_READ_SIZE;
    struct service_io io = begin_call(connection);
    uint64_t before = io.position;
    if (connection->filter)
        room = filter_write_room(connection, room);
    connection->service->on_writable(&io, connection_room(connection, room));
    io.is_finished |= io.position == before;
    end_call(connection, &io);
}
