/* Sends replies, and counts and logs what became of each datagram. */
#pragma once

#include "echod/datagram/context.h"

/* The worker's counters for the socket's listener. The engine has made sure that they exist. */
struct worker_counters *outcome_counters(const struct listener_entry *);

/* Counts and traces a client's payload. */
void outcome_receive(const struct listener_entry *, const struct datagram *);

/* `client` is NULL for datagrams that the kernel dropped. */
void outcome_drop(struct datagram_context *, const struct listener_entry *, enum drop_reason,
                  const struct address *client, uint64_t count);

void outcome_send(struct datagram_context *, const struct listener_entry *, struct reply *,
                  unsigned count);

/* The entry that has the same socket in this set, which may be NULL. Returns NULL if there is none,
 * or if there is no memory for its counters. */
const struct listener_entry *outcome_successor(const struct listener_set *,
                                               const struct listener_entry *);
