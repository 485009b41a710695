/* The transport without TLS: the payload is what lies on the wire. */
#pragma once

#include "echod/stream/transport.h"

extern const struct transport plain_transport;
