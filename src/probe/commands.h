/* The four commands. Each prints its text unless --json is given, adds its figures to the report,
 * and returns the exit status. */
#pragma once

#include "probe/report.h"
#include "probe/target.h"

struct run {
    struct target *target;
    const atomic_bool *is_interrupted;
    struct report *report;
};

int command_ping(const struct run *);
int command_load(const struct run *);
int command_idle(const struct run *);
int command_spread(const struct run *);
