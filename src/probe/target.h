/* What every connection of a run shares: where to go, and how. Any thread may use it. */
#pragma once

#include "base/address.h"
#include "probe/options.h"
#include "probe/pattern.h"
#include "probe/problem.h"

#include <openssl/types.h>
#include <stdatomic.h>

enum { TARGET_ADDRESSES_MAX = 8 };

struct target {
    const struct probe_options *options;
    struct address addresses[TARGET_ADDRESSES_MAX];
    size_t address_count;
    atomic_size_t preferred; /* the address that answered last */
    atomic_uint_fast64_t connections_made;
    atomic_bool has_wrong_byte; /* ends the run in every thread */
    struct address source;
    SSL_CTX *tls;
    struct pattern pattern;
};

/* Reads the files and flags that can be wrong. target_free takes NULL. */
struct target *target_new(const struct probe_options *, struct error *);
void target_free(struct target *);

bool target_resolve(struct target *, struct problem *);

/* A client session that will verify the right name. NULL without memory. */
SSL *target_new_session(const struct target *, int fd);

/* "tcp", "tls" or "udp". */
const char *target_transport(const struct target *);
