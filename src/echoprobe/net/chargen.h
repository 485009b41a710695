/* Compares a stream with the patterns that chargen servers send (RFC 864). */
#pragma once

#include "echoprobe/net/pattern.h"
#include "echoprobe/net/problem.h"

enum { CHARGEN_VARIANTS = 3, CHARGEN_PERIOD_MAX = 95 * 74 };

struct chargen_patterns {
    char bytes[CHARGEN_VARIANTS][CHARGEN_PERIOD_MAX + PATTERN_SPAN];
};

void chargen_patterns_init(struct chargen_patterns *);

/* Starts zeroed. */
struct chargen_stream {
    char first_byte;
    bool is_ruled_out[CHARGEN_VARIANTS];
};

/* For 1 to PATTERN_SPAN bytes at this offset. False, with the problem, once no pattern fits. */
bool chargen_compare(const struct chargen_patterns *, struct chargen_stream *, uint64_t offset,
                     const char *bytes, size_t size, struct problem *);
