/* The stage of the TLS handshake. */
#pragma once

#include "echo/connection.h"

/* Calls opening_finish once the handshake is done. */
void handshake_begin(struct connection *);
