/* The short cut for bulk data on a plain echo: from the socket through the worker's pipe and
 * back, without a copy. */
#pragma once

#include "echod/stream/connection.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* False, with errno. splice_pipe_close is safe either way. */
bool splice_pipe_open(struct splice_pipe *);
void splice_pipe_close(struct splice_pipe *);

/* False: the short cut does not apply or moved nothing, so the caller reads as usual. */
bool splice_try_echo(struct connection *);
