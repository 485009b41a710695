/* The transport without TLS: text is what lies on the wire. */
#pragma once

#include "echo/connection.h"

extern const struct transport plain_transport;
