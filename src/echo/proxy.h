/* The stage that reads the PROXY header, and admits the client that it names. */
#pragma once

#include "echo/connection.h"

/* Calls opening_know_client once the header is in. */
void proxy_begin(struct connection *);
