/* The metrics, as Prometheus text. */
#pragma once

#include "echod/process/state.h"

/* False: memory ran out, and the page is not whole. */
bool metrics_write(struct daemon *, struct evbuffer *);
