/* One turn of a loop: from when it wakes with work to when it next asks for events. */
#pragma once

#include "lib/base/clock.h"

/* Starts zeroed. */
struct turn {
    uint64_t work;  /* callbacks for clients, over all turns */
    nanos began_at; /* 0: this turn has had no work yet */
};

/* Called as soon as the turn has work. Only a turn's first call reads the clock. */
static inline void turn_note_work(struct turn *turn)
{
    turn->work++;
    if (!turn->began_at)
        turn->began_at = clock_now();
}
