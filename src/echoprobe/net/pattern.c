#include "echoprobe/net/pattern.h"

#include <stdlib.h>

void pattern_init(struct pattern *pattern)
{
    char *bytes = pattern->bytes;
    unsigned short seed[3] = { 862, 862, 862 };
    for (size_t i = 0; i < PATTERN_PERIOD; i++)
        do
            bytes[i] = (char)(nrand48(seed) >> 16);
        while (i > 0 &&
               (bytes[i] == bytes[i - 1] || (i == PATTERN_PERIOD - 1 && bytes[i] == *bytes)));
    for (size_t i = PATTERN_PERIOD; i < sizeof pattern->bytes; i++)
        bytes[i] = bytes[i - PATTERN_PERIOD];
}
