/* A histogram of times in the result: its percentiles, and its bars. */
#pragma once

#include "echoprobe/report/histogram.h"
#include "echoprobe/report/report.h"

/* Each adds or prints nothing for an empty histogram. */
void times_report_percentiles(struct report *, const char *key, const struct histogram *);
void times_print_percentiles(const json_t *result, const char *key, const char *title);

void times_report_bars(struct report *, const struct histogram *);
void times_print_bars(const json_t *result);
