/* The SVG picture of a run, for --plot. It needs no font, script or other file. */
#pragma once

#include "echoprobe/net/problem.h"
#include "echoprobe/report/timeline.h"

#include <jansson.h>
#include <stdio.h>

struct plot {
    char *const *words; /* of the command line, ended by NULL */
    const char *beside; /* what SERIES_BESIDE is */
    const json_t *result;
    const struct problem *verdict;
    struct timeline *timeline; /* NULL if the run never began */
    nanos ended_at;
};

/* The caller looks for errors of the file. */
void plot_write(FILE *, const struct plot *);
