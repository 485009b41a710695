/* Counts the open connections, and refuses those beyond the limit. Any thread. */
#pragma once

#include "base/address.h"
#include "base/log.h"
#include "service/profile.h"

#include <stdatomic.h>

/* Starts zeroed. */
struct admission {
    atomic_long open;
    atomic_long limit;
    atomic_bool is_limited_by_descriptors;
    struct log_limit refusals;
};

/* A lower limit evicts nobody. `capacity` is what the descriptor limit leaves room for. */
void admission_set_limits(struct admission *, const struct settings *, long capacity);

/* After true, the connection must lead to one admission_leave. */
bool admission_enter(struct admission *, const struct profile *, const struct address *client);
void admission_leave(struct admission *);
