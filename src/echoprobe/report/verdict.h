/* The one judgement of a run, for every command. A pass needs evidence: an echo, a sample for each
 * threshold, and every expectation met. */
#pragma once

#include "echoprobe/report/evidence.h"

/* Its kind is PROBLEM_NONE for a pass. Its hint is not yet part of its text. */
struct problem verdict_reach(const struct evidence *, const struct probe_options *);

int verdict_exit_status(const struct problem *verdict);
