/* Reads the values of --expect-greeting and --expect-share. */
#pragma once

#include "echoprobe/options.h"
#include "lib/base/error.h"

bool expectations_check_pattern(const char *pattern, struct error *);

/* The caller frees `items` and `names` either way. */
bool expectations_read_shares(struct expected_shares *, const char *text, struct error *);
