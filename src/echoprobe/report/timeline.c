#include "echoprobe/report/timeline.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct timeline *timeline_new(nanos began_at, nanos pace)
{
    struct timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline)
        return NULL;
    timeline->began_at = began_at;
    timeline->pace = pace;
    /* Wider slices then hold equal numbers of messages, so that a steady rate is drawn flat. */
    timeline->width = pace >= MICROSECOND ? pace : MILLISECOND;
    while (timeline->width > MILLISECOND)
        timeline->width /= 2;
    return timeline;
}

static void join_times(struct spread_of_times *sum, const struct spread_of_times *part)
{
    if (part->count == 0)
        return;
    sum->min = sum->count ? MIN(sum->min, part->min) : part->min;
    sum->max = MAX(sum->max, part->max);
    sum->count += part->count;
    sum->sum += part->sum;
}

static void join(struct slice *sum, const struct slice *part)
{
    for (size_t i = 0; i < SERIES_COUNT; i++)
        join_times(&sum->times[i], &part->times[i]);
    sum->bytes += part->bytes;
    sum->marks |= part->marks;
}

static void widen(struct timeline *timeline)
{
    struct slice *slices = timeline->slices;
    for (size_t i = 0; i < TIMELINE_SLICES / 2; i++) {
        slices[i] = slices[2 * i];
        join(&slices[i], &slices[2 * i + 1]);
    }
    memset(slices + TIMELINE_SLICES / 2, 0, sizeof timeline->slices / 2);
    timeline->width *= 2;
}

size_t timeline_extend(struct timeline *timeline, nanos until)
{
    nanos span = MAX(until - timeline->began_at, 0);
    while (span >= timeline->width * TIMELINE_SLICES)
        widen(timeline);
    return (size_t)(span / timeline->width) + 1;
}

static struct slice *slice_at(struct timeline *timeline, nanos at)
{
    return &timeline->slices[timeline_extend(timeline, at) - 1];
}

void timeline_add_time(struct timeline *timeline, enum series series, nanos sent_at,
                       nanos round_trip)
{
    join_times(&slice_at(timeline, sent_at)->times[series],
               &(struct spread_of_times){ 1, round_trip, round_trip, (double)round_trip });
}

void timeline_add_bytes(struct timeline *timeline, nanos at, uint64_t bytes)
{
    slice_at(timeline, at)->bytes += bytes;
}

void timeline_mark(struct timeline *timeline, enum mark mark, nanos at)
{
    slice_at(timeline, at)->marks |= mark;
}

void timeline_add_outage(struct timeline *timeline, struct timed_outage outage)
{
    const struct slice *last = slice_at(timeline, outage.began_at + outage.length);
    for (struct slice *each = slice_at(timeline, outage.began_at); each <= last; each++)
        each->marks |= MARK_OUTAGE;

    struct timed_outage *longest = timeline->longest;
    if (timeline->outage_count++ < TIMELINE_OUTAGES) {
        longest[timeline->outage_count - 1] = outage;
        return;
    }
    size_t shortest = 0;
    for (size_t i = 1; i < TIMELINE_OUTAGES; i++)
        shortest = longest[i].length < longest[shortest].length ? i : shortest;
    if (outage.length <= longest[shortest].length)
        return;
    memmove(&longest[shortest], &longest[shortest + 1],
            (TIMELINE_OUTAGES - 1 - shortest) * sizeof outage);
    longest[TIMELINE_OUTAGES - 1] = outage;
}

void timeline_merge(struct timeline *sum, const struct timeline *part)
{
    while (sum->width < part->width)
        widen(sum);
    for (size_t i = 0; i < TIMELINE_SLICES; i++)
        join(&sum->slices[i / (size_t)(sum->width / part->width)], &part->slices[i]);
}
