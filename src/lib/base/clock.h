/* Monotonic time, in nanoseconds. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/time.h>

/* Not int64_t, which may be long: the table of settings tells a time from a count by its type. */
typedef long long nanos;

#define MICROSECOND ((nanos)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define NEVER LLONG_MAX

nanos clock_now(void);
double clock_seconds(nanos span);

/* A signal ends it early. */
void clock_sleep(nanos span);

/* Rounds up, so that a timer is not early. A negative span is zero. */
struct timeval clock_timeval(nanos span);
