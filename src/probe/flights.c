#include "probe/flights.h"

#include <stdlib.h>
#include <sys/param.h>

enum { CAPACITY_MIN = 16 };

struct flight *flights_find(const struct flights *flights, uint64_t number)
{
    if (number >= flights->count || flights->count - number > flights->capacity)
        return NULL;
    struct flight *flight = &flights->ring[number & (flights->capacity - 1)];
    /* Growing leaves places that no message has filled. */
    return flight->due ? flight : NULL;
}

static bool grow(struct flights *flights)
{
    size_t capacity = MAX(CAPACITY_MIN, 2 * flights->capacity);
    struct flight *ring = calloc(capacity, sizeof *ring);
    if (!ring)
        return false;
    for (uint64_t n = flights->count - MIN(flights->count, flights->capacity); n < flights->count;
         n++)
        ring[n & (capacity - 1)] = flights->ring[n & (flights->capacity - 1)];
    free(flights->ring);
    flights->ring = ring;
    flights->capacity = capacity;
    return true;
}

bool flights_add(struct flights *flights, nanos due)
{
    /* Half the ring is history, which tells a late answer from a repeated one. */
    if (2 * (flights->count - flights->oldest_awaited) >= flights->capacity && !grow(flights))
        return false;
    flights->ring[flights->count++ & (flights->capacity - 1)] = (struct flight){ .due = due };
    return true;
}

void flights_settle(struct flights *flights, uint64_t number, int state)
{
    flights_find(flights, number)->state = state;
    while (flights_are_awaited(flights) &&
           flights_find(flights, flights->oldest_awaited)->state != FLIGHT_AWAITED)
        flights->oldest_awaited++;
}

void flights_clear(struct flights *flights)
{
    free(flights->ring);
    *flights = (struct flights){ 0 };
}
