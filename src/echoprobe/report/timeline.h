/* A run over time, in fixed memory. When the run outgrows the slices, each pair of them becomes
 * one. A slice keeps its extremes and its marks, so no spike and no outage is averaged away. */
#pragma once

#include "lib/base/clock.h"

#include <stdbool.h>
#include <stddef.h>

enum { TIMELINE_SLICES = 1024, TIMELINE_OUTAGES = 6 };

/* The second is for the new connections of watch, and for the ping of load. */
enum series { SERIES_MESSAGES, SERIES_BESIDE, SERIES_COUNT };

enum mark { MARK_OUTAGE = 1, MARK_TIMEOUT = 2, MARK_LOST_PING = 4, MARK_BACKEND = 8 };

struct spread_of_times {
    uint64_t count;
    nanos min;
    nanos max;
    double sum;
};

struct slice {
    struct spread_of_times times[SERIES_COUNT];
    uint64_t bytes;
    unsigned marks;
};

struct timed_outage {
    nanos began_at;
    nanos length;
    bool has_ended;
};

/* Each moment is by clock_now. */
struct timeline {
    nanos began_at;
    nanos load_ended_at; /* 0 unless the run went on after that, for the last pings */
    nanos pace;          /* the time between messages, or 0 */
    nanos width;         /* of a slice */
    struct slice slices[TIMELINE_SLICES];
    uint64_t outage_count;
    struct timed_outage longest[TIMELINE_OUTAGES]; /* in the order of time */
};

/* NULL without memory. Free it with free. */
struct timeline *timeline_new(nanos began_at, nanos pace);

void timeline_add_time(struct timeline *, enum series, nanos sent_at, nanos round_trip);
void timeline_add_bytes(struct timeline *, nanos at, uint64_t bytes);
void timeline_mark(struct timeline *, enum mark, nanos at);
void timeline_add_outage(struct timeline *, struct timed_outage);

/* Makes the slices reach this far, and returns how many that takes. */
size_t timeline_extend(struct timeline *, nanos until);

/* For two with the same start and pace. It leaves out the list of outages. */
void timeline_merge(struct timeline *sum, const struct timeline *);
