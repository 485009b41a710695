/* ssl_fault: server certificates that are wrong in exactly one way. */
#pragma once

#include "tls/issuing/identity.h"
#include "tls/options.h"

/* Indexed by enum certificate_fault, and ended by NULL. */
extern const char *const certificate_fault_names[];

/* What the server's certificates are to be. */
struct order {
    struct certificate_plan plan;
    struct text_list names;
    struct identity accomplice; /* another authority that a fault needs; the caller clears it */
    X509 *next_in_chain;        /* NULL, or the accomplice's certificate */
};

/* Changes the order for a good certificate from the test authority. */
bool fault_spoil_order(enum certificate_fault, struct order *, struct error *);
