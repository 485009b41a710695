/* Picks the worker for each new connection. Any number of threads may share a chooser. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct chooser {
    _Atomic uint64_t position; /* 64 bits, so that the rotation never wraps */
    unsigned count;
    bool is_power_of_two;
};

void chooser_init(struct chooser *, unsigned count);

/* 0 to count - 1, in strict rotation. */
unsigned chooser_next(struct chooser *);
