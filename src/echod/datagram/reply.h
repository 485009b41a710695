/* Makes and sends the reply to a datagram, and counts and logs each one that gets none. */
#pragma once

#include "echod/datagram/context.h"

/* The worker's counters for the socket's listener. The engine has made sure that they exist. */
struct worker_counters *socket_counters(const struct listener_entry *);

/* Counts and traces a client's payload. */
void datagram_count_received(const struct listener_entry *, const struct datagram *);

/* `client` is NULL for datagrams that the kernel dropped. */
void datagram_drop(struct datagram_context *, const struct listener_entry *, enum drop_reason,
                   const struct address *client, uint64_t count);

/* The replies of one socket that have yet to leave. Starts zeroed. */
struct outbox {
    unsigned count;
    size_t size; /* of all of them */
    struct reply replies[REPLY_BATCH];
};

static inline void outbox_add(struct outbox *outbox, const struct reply *reply)
{
    outbox->replies[outbox->count++] = *reply;
    outbox->size += reply->size;
}

/* Sends and counts the replies, and leaves the outbox empty. */
void outbox_send(struct datagram_context *, const struct listener_entry *, struct outbox *);

/* The entry that has the same socket in this set, which may be NULL. Returns NULL if there is none,
 * or if there is no memory for its counters. */
const struct listener_entry *socket_successor(const struct listener_set *,
                                              const struct listener_entry *);

/* Whether the datagram can get a reply, and so counts toward udp_rate. */
bool reply_is_due(const struct listener *, const struct datagram *);

/* The reply's bytes are the datagram's own, or lie in `room`, which has DATAGRAM_SIZE_MAX bytes.
 * They are NULL if there is no reply. `session` is NULL without DTLS. */
struct reply reply_make(struct datagram_context *, const struct listener_entry *,
                        const struct datagram *, const SSL *session, char *room);

/* Renders a greeting into context->buffers->greeting, and returns its size. */
size_t reply_render_greeting(struct datagram_context *, const struct listener_entry *,
                             const struct greeting *, const struct flow *, const SSL *session);
