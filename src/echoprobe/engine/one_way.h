/* Runs a share of load --direction: up to a discard service, or down from chargen. */
#pragma once

#include "echoprobe/engine/share.h"

/* Returns when the share is done. */
void one_way_run(struct share *);
