/* What the tests of echoprobe check share, and how each gives its verdict. */
#pragma once

#include "echoprobe/engine/blocking.h"

enum check_result { CHECK_OK, CHECK_WARN, CHECK_FAIL, CHECK_SKIPPED };

struct checker {
    struct reactor *reactor;
    const struct probe_options *options;
    /* Measured before the first test, so that each can size its work to the path. */
    nanos round_trip;
    double bytes_per_second;
    const char *lost_connection; /* the test that found that new connections fail, or NULL */
    bool holds_greeting;         /* until the client has sent something */

    /* Of the current test. */
    struct problem problem;
    bool is_opening_tested; /* Its explanation covers a connection that does not open. */
    enum check_result result;
    char detail[1024];
};

/* A test calls one of these, once. */
void check_pass(struct checker *, const char *format, ...) PRINTF_LIKE(2, 3);
void check_warn(struct checker *, const char *format, ...) PRINTF_LIKE(2, 3);
/* Says what the failure means. The checker's problem, which says what was seen, is added. */
void check_fail(struct checker *, const char *format, ...) PRINTF_LIKE(2, 3);

/* The size, or --size if that is less. */
uint64_t check_limit_size(const struct checker *, uint64_t size);

/* How many bytes the path carries in that time, within these bounds. */
uint64_t check_bytes_for(const struct checker *, double seconds, uint64_t least, uint64_t most);
/* How many round trips fit that time, likewise. */
int check_round_trips_for(const struct checker *, double seconds, int least, int most);
