#include "echod/admin/health.h"

#include <sys/param.h>

nanos health_longest_stall(const struct daemon *daemon)
{
    nanos bosses = group_check_pulse(daemon->bosses);
    nanos workers = group_check_pulse(daemon->server.workers);
    return MAX(bosses, workers);
}

bool health_has_failed(const struct daemon *daemon)
{
    return group_has_failed(daemon->bosses) || group_has_failed(daemon->server.workers);
}
