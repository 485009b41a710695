/* A worker's connections, for `echod --clients`. */
#pragma once

#include "echod/client/client_facts.h"
#include "echod/stream/context.h"

/* On the worker's thread. Only one listing may be under way. */
void listing_fill(struct stream_context *, struct listing_slice *);
