#include "lib/base/clock.h"

#include <time.h>

nanos clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

double clock_seconds(nanos span)
{
    return (double)span / SECOND;
}

struct timeval clock_timeval(nanos span)
{
    nanos rounded = span > 0 ? span + MICROSECOND - 1 : 0;
    return (struct timeval){ .tv_sec = rounded / SECOND,
                             .tv_usec = rounded % SECOND / MICROSECOND };
}

void clock_sleep(nanos span)
{
    nanosleep(&(struct timespec){ (time_t)(span / SECOND), (long)(span % SECOND) }, NULL);
}
