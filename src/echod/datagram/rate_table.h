/* Counts replies to each client address, from each socket, in a fixed amount of memory. For one
 * thread. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/clock.h"

struct rate_table;

/* Free the result with free. */
struct rate_table *rate_table_new(void);

/* True for the first `limit` calls in each second, which starts with the first of them. */
bool rate_table_allows(struct rate_table *, int socket, const struct address *client, long limit,
                       nanos now);
