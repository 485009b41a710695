/* The messages of one connection, by number: those in flight, and those that have timed out. */
#pragma once

#include "lib/base/clock.h"

#include <stdbool.h>
#include <stddef.h>

struct pending_message {
    uint64_t number;
    nanos due;     /* Latency counts from here. */
    nanos sent_at; /* The time-out counts from here. */
    bool has_returned;
};

/* Starts zeroed. */
struct pending {
    struct pending_message *ring;
    size_t capacity;
    uint64_t oldest_awaited; /* equals `count` if none is awaited */
    uint64_t count;
    uint64_t awaited;

    /* The latest that have timed out, in order. They tell a late echo from a repeated one. */
    struct pending_message *overdue;
    size_t overdue_count;
    uint64_t forgotten_below;
};

bool pending_add(struct pending *, nanos due, nanos sent_at);

/* NULL if none is awaited. */
const struct pending_message *pending_oldest(const struct pending *);

/* The oldest that is awaited has timed out. */
void pending_expire_oldest(struct pending *);

enum arrival { ARRIVAL_AWAITED, ARRIVAL_LATE, ARRIVAL_REPEATED, ARRIVAL_FORGOTTEN };

/* For a number that was sent. Fills `copy` for ARRIVAL_AWAITED and ARRIVAL_LATE. */
enum arrival pending_note_arrival(struct pending *, uint64_t number, struct pending_message *copy);

void pending_clear(struct pending *);
