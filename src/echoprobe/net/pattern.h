/* The bytes that are sent: a stream without end, of which any part can be looked up at once. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The period is prime, so that a stream which loses a round number of bytes no longer matches. */
enum { PATTERN_PERIOD = 65521, PATTERN_SPAN = 256 * 1024 };

struct pattern {
    char bytes[PATTERN_PERIOD + PATTERN_SPAN];
};

/* Neighbours always differ, so a lost or a repeated byte shows at its own offset. */
void pattern_init(struct pattern *);

/* PATTERN_SPAN bytes of the stream. */
static inline const char *pattern_at(const struct pattern *pattern, uint64_t offset)
{
    return pattern->bytes + offset % PATTERN_PERIOD;
}
