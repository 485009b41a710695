/* A listener without a `name` is called as in tcp-8007 or tcp-9000-9010, with its address where
 * that is shared. */
#pragma once

#include "echod/listener/listener.h"

/* Once the ports are known. */
bool naming_assign(struct listener *const *, size_t count, struct error *);
