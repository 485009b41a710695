/* Reads the numbers in network protocols, which are big-endian and may be unaligned. */
#pragma once

#include <stdint.h>

static inline uint16_t read_uint16(const void *at)
{
    const unsigned char *bytes = at;
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}
