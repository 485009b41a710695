/* Leads a new connection through the steps that its listener asks for:
 * PROXY header, TLS handshake, greeting, and then the echo, direct or shaped. */
#pragma once

#include "echo/connection.h"

void opening_begin(struct connection *);

/* For the stage of a step: the header is in, the handshake is done, or handshake_timeout is up. */
void opening_know_client(struct connection *);
void opening_finish(struct connection *);
void opening_expire(struct connection *);
