#include "lib/loop/chooser.h"

void chooser_init(struct chooser *chooser, unsigned count)
{
    atomic_init(&chooser->position, 0);
    chooser->count = count;
    chooser->is_power_of_two = (count & (count - 1)) == 0;
}

unsigned chooser_next(struct chooser *chooser)
{
    uint64_t position = atomic_fetch_add_explicit(&chooser->position, 1, memory_order_relaxed);
    return (unsigned)(chooser->is_power_of_two ? position & (chooser->count - 1)
                                               : position % chooser->count);
}
