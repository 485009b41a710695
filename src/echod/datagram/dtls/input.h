/* One datagram on a socket with DTLS: a hello that asks for a session, or records for one. */
#pragma once

#include "echod/datagram/context.h"

void dtls_input(struct datagram_context *, const struct listener_entry *, const struct datagram *);
