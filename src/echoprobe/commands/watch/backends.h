/* The instances that answer echoprobe watch, by their greetings: when each first answers, and when
 * it stops. */
#pragma once

#include "echoprobe/engine/run.h"

/* Starts zeroed but for `run`. */
struct backends {
    struct run *run;
    json_t *heard; /* for each instance that answers, the time and the tick of its last echo */
    uint64_t change_count;
};

void backends_note_echo(struct backends *, const char *greeting, uint64_t tick);

/* Reports the instances that have stopped. */
void backends_expire(struct backends *, uint64_t tick);

void backends_clear(struct backends *);
