/* The listeners of one set of settings, and their sockets. The main thread builds a roster, and
 * does not change it while the loops follow it. */
#pragma once

#include "service/endpoint.h"
#include "service/profile.h"

#include <event2/event.h>
#include <event2/event_struct.h>

/* One loop's interest in one socket. It lies in the roster so that following one cannot run out
 * of memory half way. */
struct watch {
    struct event event;
    void *watcher;
    const struct roster_entry *entry;
};

struct roster_entry {
    struct endpoint *endpoint;
    struct profile *profile;
    struct watch *watches; /* one for each boss */
};

struct roster {
    struct profile **profiles;
    size_t profile_count;
    struct roster_entry *entries;
    size_t entry_count;
};

/* Makes the profiles, and so loads the certificates. Binds nothing. */
struct roster *roster_new(struct settings *, struct self_signed *, struct error *);
void roster_free(struct roster *);

/* Takes over the caller's reference to the endpoint, also when it fails. */
bool roster_add(struct roster *, struct endpoint *, struct profile *);

/* Drops the entries beyond the first `count`. */
void roster_truncate(struct roster *, size_t count);

/* Once the ports are known. */
bool roster_name_listeners(struct roster *, struct error *);
