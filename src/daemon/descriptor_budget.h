/* How the descriptor limit is shared between echod's own needs and its clients. */
#pragma once

#include "base/error.h"

/* How many connections there is room for. Zero, with an error, if there is none. It has to be
 * asked before any loop is made, since libevent exits when it cannot make a pipe. */
long descriptor_budget(unsigned bosses, unsigned workers, size_t sockets, struct error *);
