/* Makes a connection from an accepted socket, and frees it once it is closed. */
#pragma once

#include "echod/stream/connection.h"

/* Takes all that the record owns, also when it fails. The caller then settles the connection. */
struct connection *connection_open(struct stream_context *, const struct accepted_socket *);

/* Counts and logs the end, and closes the socket. */
void connection_destroy(struct connection *);
