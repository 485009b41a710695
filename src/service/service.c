#include "service/service.h"

#include <string.h>
#include <unistd.h>

bool service_admit(struct service *service, struct arrival *arrival, int fd,
                   const struct address *client, struct profile *profile)
{
    if (!admission_enter(&service->admission, profile, client)) {
        close(fd);
        return false;
    }
    /* The padding travels through the pipe too. */
    memset(arrival, 0, sizeof *arrival);
    arrival->fd = fd;
    arrival->client = *client;
    arrival->profile = profile_retain(profile);
    return true;
}

bool service_place(struct service *service, const struct arrival *arrival)
{
    unsigned count = service->chooser.count;
    unsigned chosen = chooser_next(&service->chooser);
    for (unsigned i = 0; i < count; i++)
        if (loop_post(group_loop(service->workers, (chosen + i) % count), arrival))
            return true;
    return false;
}

void service_dismiss(struct service *service, const struct arrival *arrival)
{
    /* First, so that a client which sees the close finds its place free. */
    admission_leave(&service->admission);
    close(arrival->fd);
    profile_release(arrival->profile);
}
