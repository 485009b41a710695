/* The messages of one connection, by number: those in flight, and those that have timed out. */
#pragma once

#include "lib/base/clock.h"

#include <stdbool.h>
#include <stddef.h>

struct flight {
    uint64_t number;
    nanos due;     /* Latency counts from here. */
    nanos sent_at; /* The time-out counts from here. */
    bool has_returned;
};

/* Starts zeroed. */
struct flights {
    struct flight *ring;
    size_t capacity;
    uint64_t oldest_awaited; /* equals `count` if none is awaited */
    uint64_t count;
    uint64_t awaited;

    /* The latest that have timed out, in order. They tell a late echo from a repeated one. */
    struct flight *overdue;
    size_t overdue_count;
    uint64_t forgotten_below;
};

bool flights_add(struct flights *, nanos due, nanos sent_at);

/* NULL if none is awaited. */
const struct flight *flights_oldest(const struct flights *);

/* The oldest that is awaited has timed out. */
void flights_expire_oldest(struct flights *);

enum arrival { ARRIVAL_AWAITED, ARRIVAL_LATE, ARRIVAL_REPEATED, ARRIVAL_FORGOTTEN };

/* For a number that was sent. Fills `copy` for ARRIVAL_AWAITED and ARRIVAL_LATE. */
enum arrival flights_note_arrival(struct flights *, uint64_t number, struct flight *copy);

void flights_clear(struct flights *);
