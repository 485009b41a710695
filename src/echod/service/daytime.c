/* RFC 867: one line with the date and the time, here as in RFC 3339 and in UTC. */
#include "echod/service/service.h"

#include <time.h>

static void tell_time(struct service_io *io)
{
    char line[64];
    struct tm utc;
    time_t now = time(NULL);
    service_send(io, line, strftime(line, sizeof line, "%FT%TZ\r\n", gmtime_r(&now, &utc)));
    io->is_finished = true;
}

static void answer_datagram(struct service_io *io, const char *bytes, size_t size)
{
    tell_time(io);
}

const struct service daytime_service = {
    .name = "daytime",
    .on_open = tell_time,
    .on_datagram = answer_datagram,
    .amplifies = true,
};
