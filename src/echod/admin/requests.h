/* The requests that the control socket takes. */
#pragma once

#include "echod/admin/control.h"

/* A control_handler whose context is the daemon. */
void requests_handle(void *daemon, struct caller *, const char *request);
