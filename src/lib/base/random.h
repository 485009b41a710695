/* Random numbers for faults, which a seed can make repeatable. They are no good for secrets. */
#pragma once

#include <stdint.h>

struct random {
    unsigned short state[3];
};

/* One seed gives each member of a group a sequence of its own. A negative seed uses the clock. */
struct random random_start(long seed, uint32_t member);

/* From 0 up to, but not including, 1. */
double random_fraction(struct random *);
