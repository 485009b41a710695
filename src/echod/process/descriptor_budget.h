/* How the limit on file descriptors is shared between echod's own needs and its clients. */
#pragma once

#include "echod/listener/listener_set.h"

/* How many connections there is room for beside the threads and this many sockets. Zero, with an
 * error, if there is none. Ask before any loop is made: libevent exits if it cannot make a pipe. */
long descriptor_budget(const struct listener_set *, unsigned workers, size_t sockets,
                       struct error *);

/* Before anything is bound: fails if the sockets that the listeners ask for cannot fit. */
bool descriptor_budget_check(const struct listener_set *, unsigned workers, struct error *);
