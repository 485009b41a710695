/* The TLS handshake as a stage, and TLS as a transport. */
#pragma once

#include "echo/connection.h"

/* Calls opening_continue once the handshake is done. */
void tls_begin(struct connection *);
