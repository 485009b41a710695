/* ssl_fault: server certificates that are wrong in exactly one way. */
#pragma once

#include "lib/tls/issuing/identity.h"
#include "lib/tls/options.h"

/* Indexed by enum certificate_fault, and ended by NULL. */
extern const char *const certificate_fault_names[];

/* What the server's certificates are to be. */
struct order {
    struct certificate_plan plan;
    struct text_list names;
    struct identity other_authority; /* made by the faults that need one; the caller clears it */
    X509 *next_in_chain;             /* NULL, or the certificate of other_authority */
};

/* Takes an order for a good certificate from the test authority, and puts the fault into it. */
bool certificate_fault_apply(enum certificate_fault, struct order *, struct error *);
