/* The messages of one connection, by number: those that are awaited, and some before them. */
#pragma once

#include "base/clock.h"

#include <stdbool.h>
#include <stddef.h>

struct flight {
    nanos due;
    enum { FLIGHT_AWAITED, FLIGHT_OVERDUE, FLIGHT_RETURNED } state;
};

/* Starts zeroed. */
struct flights {
    struct flight *ring;
    size_t capacity;
    uint64_t oldest_awaited; /* equals `count` if none is */
    uint64_t count;
};

bool flights_add(struct flights *, nanos due);

/* NULL if it was never sent, or is too old to be remembered. */
struct flight *flights_find(const struct flights *, uint64_t number);

/* Marks one that is remembered as overdue or returned. */
void flights_settle(struct flights *, uint64_t number, int state);

static inline bool flights_are_awaited(const struct flights *flights)
{
    return flights->oldest_awaited < flights->count;
}

void flights_clear(struct flights *);
