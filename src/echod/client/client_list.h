/* One worker's clients of one kind, from their opening to their close. Only for that worker. */
#pragma once

#include "echod/client/server.h"

/* What `echod --clients` shows of a client. */
struct client_facts {
    struct client client; /* a copy, whose pointers must not be followed */
    char listener[LISTENER_NAME_MAX + 1];
    nanos age;

    /* The client's kind knows these. */
    size_t buffered;
    bool is_tcp;
    bool is_injected;
    double rtt_ms;
    unsigned retransmits;
    const char *tls_version; /* NULL for a plain connection, and during a handshake */
};

/* What --inject, --heal or --drop asks of each client that it names. */
struct fault_order {
    /* ORDER_FIND changes nothing, and counts a DTLS session as touched. */
    enum { ORDER_FIND, ORDER_INJECT, ORDER_HEAL, ORDER_DROP } verb;
    const struct settings *patch; /* for ORDER_INJECT; see fault_patch.h */
    enum close_with manner;       /* for ORDER_DROP */

    uint64_t first_id;    /* 0 unless it names one client */
    uint64_t last_id;     /* Clients that came after the order are not meant. */
    const char *listener; /* NULL: any */
    atomic_ulong found;
    atomic_ulong touched;
};

/* What differs between TCP connections and DTLS sessions. */
struct client_kind {
    void (*describe)(const struct client *, struct client_facts *);
    /* Whether it holds more memory than an idle client does. */
    bool (*is_heavy)(const struct client *);
    /* Closes it at once, from outside any work on a client. */
    void (*drop)(struct client *, enum close_reason);
    /* Likewise. It may close the client. False: the order changes nothing for it. */
    bool (*obey)(struct client *, const struct fault_order *);
};

/* The worker sets the first two members, and zeroes the rest. */
struct client_list {
    struct server *server;
    const struct client_kind *kind;

    struct list all; /* the oldest first */
    size_t count;
    struct client *next_to_list;
    nanos next_relief;
};

/* For a client that is admitted, and whose worker has made its counters. */
void client_open(struct client_list *, struct client *);

/* Counts and logs the end, and releases what the record has. It must hold no memory any more. */
void client_close(struct client_list *, struct client *, enum close_reason);

/* Call between pieces of work. While memory is exhausted, it drops the heavy clients that have been
 * silent longest. */
void client_list_relieve_memory(struct client_list *);

/* A listing, a few clients at a time so that it stalls no echo. Only one may be under way.
 * client_list_next is false after the last client. */
void client_list_rewind(struct client_list *);
bool client_list_next(struct client_list *, struct client_facts *);

/* As client_list_next, but gives the client the order if that names it. */
bool client_list_order_next(struct client_list *, struct fault_order *);
