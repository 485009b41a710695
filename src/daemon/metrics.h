/* The counters, as Prometheus text. */
#pragma once

#include "daemon/state.h"

void metrics_write(struct daemon *, struct evbuffer *);
