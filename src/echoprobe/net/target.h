/* What every connection of a run shares: where to go, and how. Any thread may use it. */
#pragma once

#include "echoprobe/net/client_tls.h"
#include "echoprobe/net/pattern.h"
#include "echoprobe/net/problem.h"
#include "lib/base/address.h"

#include <stdatomic.h>

enum { TARGET_ADDRESSES_MAX = 8 };

struct target {
    const struct probe_options *options;
    struct address addresses[TARGET_ADDRESSES_MAX];
    size_t address_count;
    uint16_t port;
    atomic_size_t preferred; /* the index of the address that answered last */
    atomic_uint_fast64_t connections_made;
    atomic_bool has_echoed;     /* After an echo, no hint such as "add --tls" is shown. */
    atomic_bool has_wrong_byte; /* This ends the run in every thread. */
    struct address source;
    struct client_tls tls;
    struct pattern pattern;
};

/* Reads the files and flags that can be wrong. target_free takes NULL. */
struct target *target_new(const struct probe_options *, struct error *);
void target_free(struct target *);

/* For UDP or a list of ports it keeps one address, and prefers IPv4. */
bool target_resolve(struct target *, struct problem *);

/* Refuses a run whose threads and connections would exceed the limit on descriptors. */
bool target_check_descriptors(long threads, long connections, struct problem *);

/* "tcp", "tls", "udp" or "dtls". */
const char *target_transport(const struct target *);
