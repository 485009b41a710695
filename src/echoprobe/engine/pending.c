#include "echoprobe/engine/pending.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Both are powers of two. OVERDUE_MAX bounds memory on a path that loses messages for days. */
enum { CAPACITY_MIN = 4, OVERDUE_MAX = 4096 };

static struct flight *place_of(const struct flights *flights, uint64_t number)
{
    return &flights->ring[number & (flights->capacity - 1)];
}

static bool grow(struct flights *flights)
{
    size_t capacity = MAX(CAPACITY_MIN, 2 * flights->capacity);
    struct flight *ring = calloc(capacity, sizeof *ring);
    if (!ring)
        return false;
    for (uint64_t number = flights->oldest_awaited; number < flights->count; number++)
        ring[number & (capacity - 1)] = *place_of(flights, number);
    free(flights->ring);
    flights->ring = ring;
    flights->capacity = capacity;
    return true;
}

bool flights_add(struct flights *flights, nanos due, nanos sent_at)
{
    if (flights->count - flights->oldest_awaited == flights->capacity && !grow(flights))
        return false;
    *place_of(flights, flights->count) = (struct flight){ flights->count, due, sent_at, false };
    flights->count++;
    flights->awaited++;
    return true;
}

const struct flight *flights_oldest(const struct flights *flights)
{
    return flights->awaited > 0 ? place_of(flights, flights->oldest_awaited) : NULL;
}

static void skip_returned(struct flights *flights)
{
    while (flights->oldest_awaited < flights->count &&
           place_of(flights, flights->oldest_awaited)->has_returned)
        flights->oldest_awaited++;
}

static bool make_room_for_overdue(struct flights *flights)
{
    enum { HALF = OVERDUE_MAX / 2 };
    size_t count = flights->overdue_count;
    if (count == OVERDUE_MAX) {
        flights->forgotten_below = flights->overdue[HALF - 1].number + 1;
        memmove(flights->overdue, flights->overdue + HALF, HALF * sizeof *flights->overdue);
        flights->overdue_count = HALF;
        return true;
    }
    /* The room doubles whenever the count reaches a power of two. */
    if ((count & (count - 1)) != 0)
        return true;
    struct flight *overdue = reallocarray(flights->overdue, MAX(1, 2 * count), sizeof *overdue);
    if (overdue)
        flights->overdue = overdue;
    return overdue;
}

void flights_expire_oldest(struct flights *flights)
{
    if (make_room_for_overdue(flights))
        flights->overdue[flights->overdue_count++] = *flights_oldest(flights);
    else
        flights->forgotten_below = flights->oldest_awaited + 1;
    flights->oldest_awaited++;
    flights->awaited--;
    skip_returned(flights);
}

static int compare_numbers(const void *a, const void *b)
{
    const struct flight *first = a;
    const struct flight *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

static struct flight *find_overdue(const struct flights *flights, uint64_t number)
{
    const struct flight wanted = { .number = number };
    return flights->overdue ? bsearch(&wanted, flights->overdue, flights->overdue_count,
                                      sizeof wanted, compare_numbers)
                            : NULL;
}

enum arrival flights_note_arrival(struct flights *flights, uint64_t number, struct flight *copy)
{
    bool is_in_ring = number >= flights->oldest_awaited;
    struct flight *flight = is_in_ring ? place_of(flights, number) : find_overdue(flights, number);
    if (!flight && number < flights->forgotten_below)
        return ARRIVAL_FORGOTTEN;
    if (!flight || flight->has_returned)
        return ARRIVAL_REPEATED;
    flight->has_returned = true;
    *copy = *flight;
    if (!is_in_ring)
        return ARRIVAL_LATE;
    flights->awaited--;
    skip_returned(flights);
    return ARRIVAL_AWAITED;
}

void flights_clear(struct flights *flights)
{
    free(flights->ring);
    free(flights->overdue);
    *flights = (struct flights){ 0 };
}
