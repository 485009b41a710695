/* A worker's connections, for `echod --clients`. */
#pragma once

#include "listener/client_facts.h"
#include "stream/context.h"

/* On the worker's thread. Only one listing may be under way. */
void listing_fill(struct stream_context *, struct listing_slice *);
