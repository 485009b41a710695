#include "base/random.h"

#include "base/clock.h"

#include <stdlib.h>

struct random random_start(long seed)
{
    /* The factor spreads the bits, or seeds that lie close would begin alike. */
    uint64_t bits = ((seed < 0 ? (uint64_t)clock_now() : (uint64_t)seed) + 1) * 0x9e3779b97f4a7c15;
    return (struct random){ { (unsigned short)(bits >> 16), (unsigned short)(bits >> 32),
                              (unsigned short)(bits >> 48) } };
}

double random_fraction(struct random *random)
{
    return erand48(random->state);
}
