#include "loop/chooser.h"

void chooser_init(struct chooser *chooser, unsigned count)
{
    atomic_init(&chooser->turn, 0);
    chooser->count = count;
    chooser->is_power_of_two = (count & (count - 1)) == 0;
}

unsigned chooser_next(struct chooser *chooser)
{
    uint64_t turn = atomic_fetch_add_explicit(&chooser->turn, 1, memory_order_relaxed);
    return (unsigned)(chooser->is_power_of_two ? turn & (chooser->count - 1)
                                               : turn % chooser->count);
}

uint64_t chooser_turns(const struct chooser *chooser)
{
    return atomic_load_explicit(&chooser->turn, memory_order_relaxed);
}
