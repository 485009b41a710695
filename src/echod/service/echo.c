/* RFC 862: every byte goes back to the client. */
#include "echod/service/service.h"

static void echo(struct service_io *io, const char *bytes, size_t size)
{
    service_send(io, bytes, size);
}

const struct service echo_service = {
    .name = "echo",
    .on_input = echo,
    .on_datagram = echo,
    .can_splice = true,
    .survives_restart = true,
};
