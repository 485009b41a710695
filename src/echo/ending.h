/* The end that close_after or close_on asked for, in the manner of close_with. */
#pragma once

#include "echo/connection.h"

void ending_begin(struct connection *, enum close_reason);
