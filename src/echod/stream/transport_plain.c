#include "echod/stream/transport_plain.h"

#include "echod/stream/output.h"

static struct payload plain_decode(struct connection *connection, const char *wire, size_t size)
{
    return (struct payload){ .bytes = wire, .size = size };
}

const struct transport plain_transport = { .decode = plain_decode, .send = output_write };
