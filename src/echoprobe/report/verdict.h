/* The part of the result that ping, load and spread share, and the verdict that follows from it. */
#pragma once

#include "echoprobe/report/evidence.h"
#include "echoprobe/report/report.h"

/* Adds the counts of messages, and fails the run for a problem, a loss or --max-p99. */
void totals_report_messages(struct run *, const struct totals *);
void totals_print_messages(const json_t *result);

void totals_report_connections(struct run *, const struct totals *);
/* It starts at the word "opened", and ends without a newline. */
void totals_print_connections(const json_t *result);
