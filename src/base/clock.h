/* Monotonic time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

typedef int64_t nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER INT64_MAX

nanos clock_now(void);
double clock_seconds(nanos span);

/* Rounds up, so that a timer is not early. A negative span is zero. */
struct timeval clock_timeval(nanos span);
