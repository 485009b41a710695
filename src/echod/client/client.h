/* The record of one client, which a TCP connection and a DTLS session both embed. Admission,
 * counting, logging, listing, deadlines and the memory charge all act on it. */
#pragma once

#include "echod/listener/listener.h"
#include "lib/base/log.h"

/* A boss fills the first group of members. Then only the client's worker touches it. */
struct client {
    uint64_t id;
    struct listener *listener; /* a reference; the client keeps it across reloads */
    struct address address;    /* behind a proxy, the one that the PROXY header names */
    int16_t worker;            /* negative until it has one */
    bool has_place;            /* within max_connections */
    bool has_address_place;    /* within max_connections_per_client */

    uint32_t held; /* the bytes that are charged to it in the account of memory */
    nanos opened_at;
    nanos last_activity;
    uint64_t received; /* payload from the client */
    uint64_t sent;     /* payload to the client, after any faults */
    struct list_link link;
};

/* Its worker's share of its listener's counters. */
static inline struct worker_counters *client_counters(const struct client *client)
{
    return client->listener->counters->by_worker[client->worker];
}

/* When a time-out runs out, or NEVER. The time in which a handshake waited for echod is not the
 * client's, and `unless_set` stands in for an idle_timeout of 0. */
nanos client_handshake_deadline(const struct client *, nanos waited_for_server);
nanos client_idle_deadline(const struct client *, nanos unless_set);

/* Logs the record with the listener and the address before its fields, and the id after them. */
void client_log(const struct client *, struct log_record);

void client_log_opened(const struct client *);

/* A TLS error after the handshake. It empties this thread's error queue. */
void client_log_tls_failure(const struct client *);

/* Warns, with errno, that the client is dropped for lack of memory. */
void client_log_shortage(const struct client *, struct log_limit *);
