/* What every connection of a run shares: where to go, and how. */
#pragma once

#include "echoprobe/net/client_tls.h"
#include "echoprobe/net/pattern.h"
#include "echoprobe/net/problem.h"

#include <stdatomic.h>

enum { TARGET_ADDRESSES_MAX = 256 };

struct address_list {
    struct address items[TARGET_ADDRESSES_MAX];
    size_t count;
};

/* Any thread may use it, unless target_refresh is called or `takes_turns` is set. */
struct target {
    const struct probe_options *options;
    struct address_list addresses; /* of the proxy, with --via */
    struct problem unresolved;     /* why there is none */
    uint16_t port;
    atomic_size_t preferred; /* the index of the address that answered last */
    atomic_bool has_connected;
    bool takes_turns; /* New connections go to each address in turn. */
    size_t turn;
    struct address source;
    struct client_tls tls;
    struct pattern pattern;

    struct lookup *lookup; /* the one that is under way */
    nanos looked_up_at;
    uint64_t failed_lookups;
};

/* Reads the files and flags that can be wrong. target_free takes NULL. */
struct target *target_new(const struct probe_options *, struct error *);
void target_free(struct target *);

/* Waits for the answer. False, with `unresolved`. */
bool target_resolve(struct target *);

/* Looks the name up again on a thread of its own, at most once a second, and takes any answer that
 * has come. If the look-up fails, the addresses stay. */
void target_refresh(struct target *);

/* The index of the first address for a new connection, and how many it may try from there. */
size_t target_choose(struct target *, size_t *tries);
void target_note_connected(struct target *, size_t index);
