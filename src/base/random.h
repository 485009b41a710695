/* Random numbers for faults, which a seed can make repeatable. They are no good for secrets. */
#pragma once

#include <stdint.h>

struct random {
    unsigned short state[3];
};

/* With a negative seed, each sequence is another. */
struct random random_start(long seed);

/* From 0 up to, but not including, 1. */
double random_fraction(struct random *);
