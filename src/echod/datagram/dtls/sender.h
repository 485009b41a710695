/* Where the records of DTLS leave: each write of OpenSSL becomes one datagram. */
#pragma once

#include "echod/datagram/context.h"

struct sender {
    struct datagram_context *context;
    const struct listener_entry *entry;
    struct flow flow;
    size_t payload_size; /* of the record that is being written */
    bool skips_faults;
};

/* A wire that holds these bytes for the session, and sends what the session writes. */
struct tls_wire sender_wire(struct sender *, const char *received, size_t size);
