/* The listeners of one set of settings, and their sockets. The main thread builds a listener
 * set, and does not change it while the loops follow it. */
#pragma once

#include "echod/listener/listen_socket.h"
#include "echod/listener/listener.h"
#include "lib/base/error.h"
#include "lib/base/networks.h"
#include "lib/base/random.h"

#include <event2/event.h>
#include <event2/event_struct.h>

/* One event loop's registration for one socket. It is allocated with the listener set, so that
 * switching to a new set cannot fail for lack of memory. */
struct watch {
    struct event event;
    void *watcher;
    const struct listener_entry *entry;

    /* For a UDP socket. */
    bool is_ready;
    struct list_link ready_link;
    struct random random;
};

void watch_assign(struct watch *, const struct listener_entry *, struct event_base *,
                  event_callback_fn, void *watcher);

struct listener_entry {
    struct listen_socket *socket;
    struct listener *listener; /* NULL for a socket that was passed in and is not claimed yet */
    struct watch *watches;     /* one for each boss; the worker of a UDP socket has the first */
    size_t next_in_bucket;     /* see `buckets` */

    /* By these, a listener with port = 0 finds its port again after a reload or a restart. */
    bool has_any_port;
    char given_name[LISTENER_NAME_MAX + 1];
};

/* Gives the socket the buffers that its listener's socket_buffer and faults ask for. */
void listener_entry_size_buffers(const struct listener_entry *);

enum { PORT_BUCKETS = 2048 };

struct listener_set {
    struct settings *settings;
    struct keyring *keyring;
    struct listener **listeners;
    size_t listener_count;
    struct listener_entry *entries;
    size_t entry_count;
    size_t entry_capacity;
    bool has_udp;
    struct networks local_networks; /* read only if it has UDP */
    /* The entries by port. Each link is an entry's index plus one, and 0 ends the chain. */
    size_t buckets[PORT_BUCKETS];
};

/* Makes the listeners, and so loads the certificates. Binds nothing. */
struct listener_set *listener_set_new(struct settings *, struct keyring *, struct error *);
void listener_set_free(struct listener_set *);

/* Empties the caches from which TLS and DTLS sessions resume. Tickets stay valid. */
void listener_set_forget_tls_sessions(const struct listener_set *);

/* The set of the HTTP port has one listener, or none without metrics_port. */
struct listener_set *listener_set_new_for_http(struct settings *, struct error *);

/* Takes over the caller's reference to the listening socket, also when it fails. */
struct listener_entry *listener_set_add(struct listener_set *, struct listen_socket *,
                                        struct listener *);

/* One more listener with the top-level settings, for a socket that systemd passed. */
struct listener *listener_set_add_passed_port(struct listener_set *, const struct listen_socket *,
                                              struct error *);

/* A stand-in for inherited connections whose own listener is gone. NULL without memory. */
struct listener *listener_set_unlisted(struct listener_set *, struct counter_registry *);

struct listener *listener_set_find_by_name(const struct listener_set *, const char *name);

/* The listener that would have accepted this connection. */
struct listener *listener_set_find_by_socket(const struct listener_set *, int fd);

/* Drops the entries beyond the first `count`. */
void listener_set_truncate(struct listener_set *, size_t count);

/* Once the sockets are bound: names the listeners, and finds their counters and the local networks.
 */
bool listener_set_finish(struct listener_set *, struct counter_registry *, struct error *);

/* Steps through the entries of one protocol and port. `previous` is NULL for the first. */
const struct listener_entry *listener_set_next_on_port(const struct listener_set *, enum protocol,
                                                       uint16_t port,
                                                       const struct listener_entry *previous);

/* The socket's entry in the set, or NULL. The set may be NULL too, here and below. */
const struct listener_entry *listener_set_find_socket(const struct listener_set *,
                                                      const struct listen_socket *);

/* Whether a socket of the set before is closed for good once the loops follow this one. */
bool listener_set_drops(const struct listener_set *, const struct listen_socket *);

/* How many sockets its listeners ask for, at most. `largest` is the one that asks for the most. */
size_t listener_set_count_wanted(const struct listener_set *, const struct listener **largest);
