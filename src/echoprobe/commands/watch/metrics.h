/* The Prometheus metrics of echoprobe watch, served from the run's own loop. */
#pragma once

#include "echoprobe/commands/watch/outages.h"
#include "lib/admin/http.h"

/* The listening socket, and the scrapers that are served at once. */
enum { METRICS_DESCRIPTORS = 1 + HTTP_CALLERS_MAX };

/* Starts zeroed. */
struct metrics {
    struct http_server http;
    const struct outages *outages;
    int fd;
};

/* False, with a failure of the run. metrics_close takes zeroed metrics too. */
bool metrics_open(struct metrics *, const struct outages *);
void metrics_close(struct metrics *);
