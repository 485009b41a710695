#include "echoprobe/engine/pending.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Both are powers of two. OVERDUE_MAX bounds memory on a path that loses messages for days. */
enum { CAPACITY_MIN = 4, OVERDUE_MAX = 4096 };

static struct pending_message *place_of(const struct pending *pending, uint64_t number)
{
    return &pending->ring[number & (pending->capacity - 1)];
}

static bool grow(struct pending *pending)
{
    size_t capacity = MAX(CAPACITY_MIN, 2 * pending->capacity);
    struct pending_message *ring = calloc(capacity, sizeof *ring);
    if (!ring)
        return false;
    for (uint64_t number = pending->oldest_awaited; number < pending->count; number++)
        ring[number & (capacity - 1)] = *place_of(pending, number);
    free(pending->ring);
    pending->ring = ring;
    pending->capacity = capacity;
    return true;
}

bool pending_add(struct pending *pending, nanos due, nanos sent_at)
{
    if (pending->count - pending->oldest_awaited == pending->capacity && !grow(pending))
        return false;
    *place_of(pending, pending->count) =
        (struct pending_message){ pending->count, due, sent_at, false };
    pending->count++;
    pending->awaited++;
    return true;
}

const struct pending_message *pending_oldest(const struct pending *pending)
{
    return pending->awaited > 0 ? place_of(pending, pending->oldest_awaited) : NULL;
}

static void skip_returned(struct pending *pending)
{
    while (pending->oldest_awaited < pending->count &&
           place_of(pending, pending->oldest_awaited)->has_returned)
        pending->oldest_awaited++;
}

static bool make_room_for_overdue(struct pending *pending)
{
    enum { HALF = OVERDUE_MAX / 2 };
    size_t count = pending->overdue_count;
    if (count == OVERDUE_MAX) {
        pending->forgotten_below = pending->overdue[HALF - 1].number + 1;
        memmove(pending->overdue, pending->overdue + HALF, HALF * sizeof *pending->overdue);
        pending->overdue_count = HALF;
        return true;
    }
    /* The room doubles whenever the count reaches a power of two. */
    if ((count & (count - 1)) != 0)
        return true;
    struct pending_message *overdue =
        reallocarray(pending->overdue, MAX(1, 2 * count), sizeof *overdue);
    if (overdue)
        pending->overdue = overdue;
    return overdue;
}

void pending_expire_oldest(struct pending *pending)
{
    if (make_room_for_overdue(pending))
        pending->overdue[pending->overdue_count++] = *pending_oldest(pending);
    else
        pending->forgotten_below = pending->oldest_awaited + 1;
    pending->oldest_awaited++;
    pending->awaited--;
    skip_returned(pending);
}

static int compare_numbers(const void *a, const void *b)
{
    const struct pending_message *first = a;
    const struct pending_message *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

static struct pending_message *find_overdue(const struct pending *pending, uint64_t number)
{
    const struct pending_message wanted = { .number = number };
    return pending->overdue ? bsearch(&wanted, pending->overdue, pending->overdue_count,
                                      sizeof wanted, compare_numbers)
                            : NULL;
}

enum arrival pending_note_arrival(struct pending *pending, uint64_t number,
                                  struct pending_message *copy)
{
    bool is_in_ring = number >= pending->oldest_awaited;
    struct pending_message *message =
        is_in_ring ? place_of(pending, number) : find_overdue(pending, number);
    if (!message && number < pending->forgotten_below)
        return ARRIVAL_FORGOTTEN;
    if (!message || message->has_returned)
        return ARRIVAL_REPEATED;
    message->has_returned = true;
    *copy = *message;
    if (!is_in_ring)
        return ARRIVAL_LATE;
    pending->awaited--;
    skip_returned(pending);
    return ARRIVAL_AWAITED;
}

void pending_clear(struct pending *pending)
{
    free(pending->ring);
    free(pending->overdue);
    *pending = (struct pending){ 0 };
}
