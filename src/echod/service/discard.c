/* RFC 863: whatever comes is thrown away, which the core does for a service without handlers. */
#include "echod/service/service.h"

const struct service discard_service = { .name = "discard", .survives_restart = true };
