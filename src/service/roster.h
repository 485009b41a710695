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

void watch_assign(struct watch *, const struct roster_entry *, struct event_base *,
                  event_callback_fn, void *watcher);

struct roster_entry {
    struct endpoint *endpoint;
    struct profile *profile; /* NULL for a socket that was passed in and is not claimed yet */
    struct watch *watches;   /* one for each boss; the worker of a UDP socket has the first */

    /* By these, a listener with port = 0 finds its port again after a reload or a restart. */
    bool has_any_port;
    char given_name[LISTENER_NAME_MAX + 1];
};

struct roster {
    struct settings *settings;
    struct self_signed *self_signed;
    struct profile **profiles;
    size_t profile_count;
    struct roster_entry *entries;
    size_t entry_count;
    bool has_udp;
    uint8_t udp_ports[(UINT16_MAX + 1) / CHAR_BIT];
};

/* Makes the profiles, and so loads the certificates. Binds nothing. */
struct roster *roster_new(struct settings *, struct self_signed *, struct error *);
void roster_free(struct roster *);

/* Takes over the caller's reference to the endpoint, also when it fails. */
struct roster_entry *roster_add(struct roster *, struct endpoint *, struct profile *);

/* One more listener with the top-level settings, for a socket that systemd passed. */
struct profile *roster_add_passed_port(struct roster *, const struct endpoint *, struct error *);

/* The profile of inherited connections whose listener is gone. NULL without memory. */
struct profile *roster_unlisted(struct roster *, struct ledger *);

struct profile *roster_find_by_name(const struct roster *, const char *name);

/* The listener that would have accepted this connection. */
struct profile *roster_find_by_socket(const struct roster *, int fd);

/* Drops the entries beyond the first `count`. */
void roster_truncate(struct roster *, size_t count);

/* Once the sockets are bound: names the listeners, and finds their counters. */
bool roster_finish(struct roster *, struct ledger *, struct error *);

bool roster_has_udp_port(const struct roster *, uint16_t port);
