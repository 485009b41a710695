#include "echod/process/trim.h"

#include "lib/base/log.h"

#include <malloc.h>

void trim_if_idle(struct daemon *daemon)
{
    const struct server *server = &daemon->server;
    uint64_t work = server->last_client_id + daemon->reloads_succeeded + daemon->reloads_failed;
    if (work == daemon->work_at_last_trim || server->admission.open > 0)
        return;
    daemon->work_at_last_trim = work;
    memory_trim(&daemon->server.memory);
    log_debug("memory trimmed");
}
