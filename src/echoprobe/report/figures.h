/* The parts of the result that several commands make from the evidence, and their text. */
#pragma once

#include "echoprobe/report/evidence.h"
#include "echoprobe/report/report.h"

/* For every command: the times of opening, the greetings, and any interruption or pause. A key that
 * the command has set stays. */
void figures_report_common(struct report *, const struct evidence *);

void figures_report_messages(struct report *, const struct evidence *);
void figures_report_retransmits(struct report *, const struct evidence *);
void figures_print_messages(const json_t *result);

void figures_report_connections(struct report *, const struct evidence *);

/* It starts at the word "opened", and ends without a newline. */
void figures_print_connections(const json_t *result);
