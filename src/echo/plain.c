#include "echo/plain.h"

static struct input plain_receive(struct connection *connection)
{
    size_t size = connection_read(connection, TURN_SIZE, 0);
    return (struct input){ connection->worker->scratch->received, size,
                           connection->peer_has_ended };
}

const struct transport plain_transport = { .receive = plain_receive, .send = connection_write };
