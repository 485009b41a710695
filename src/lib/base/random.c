#include "lib/base/random.h"

#include "lib/base/clock.h"

#include <stdlib.h>

struct random random_start(long seed, uint32_t member)
{
    /* The factor spreads the bits, or seeds that lie close would begin alike. */
    const uint64_t factor = 0x9e3779b97f4a7c15;
    uint64_t bits = ((seed < 0 ? (uint64_t)clock_now() : (uint64_t)seed) + 1) * factor + member;
    for (int round = 0; round < 2; round++)
        bits = (bits ^ bits >> 32) * factor;
    return (struct random){ { (unsigned short)(bits >> 16), (unsigned short)(bits >> 32),
                              (unsigned short)(bits >> 48) } };
}

double random_fraction(struct random *random)
{
    return erand48(random->state);
}
