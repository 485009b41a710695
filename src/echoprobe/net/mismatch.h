/* Compares what came back with what was sent, and describes the first difference. */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/options.h"

#include <stddef.h>

struct comparison {
    uint64_t offset; /* of `got` in the stream; 0 for a datagram */
    const char *expected;
    size_t expected_size; /* sent and not yet echoed, which may be more or less than has come */
    const char *got;
    size_t got_size;
    const struct probe_options *options; /* NULL: first bytes that are wrong get no explanation */
};

/* For a piece of a stream, and for a whole datagram. False, with the problem. */
bool mismatch_check_stream(const struct comparison *, struct problem *);
bool mismatch_check_datagram(const struct comparison *, struct problem *);
