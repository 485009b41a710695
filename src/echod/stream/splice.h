/* The short cut for bulk data on a plain echo: from the socket through the worker's pipe and back,
 * without a copy. */
#pragma once

#include "echod/stream/connection.h"

/* False: the short cut does not apply or moved nothing, so the caller reads as usual. */
bool splice_try_echo(struct connection *);
