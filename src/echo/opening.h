/* Leads a new connection through the steps that its listener asks for, and on to the echo. */
#pragma once

#include "echo/connection.h"

void opening_begin(struct connection *);

/* For the stage of a step: it is done, or handshake_timeout is up. */
void opening_continue(struct connection *);
void opening_expire(struct connection *);
