/* The faults of UDP: a reply may be lost, sent twice, or held for a while. */
#pragma once

#include "echod/datagram/reply.h"

static inline bool faults_are_wanted(const struct listener *listener)
{
    const struct fault_settings *settings = listener_faults(listener);
    return settings->udp_loss_percent > 0 || settings->udp_duplicate_percent > 0 ||
           settings->udp_delay_ms || settings->udp_jitter_ms;
}

/* Drops the reply, adds it to the outbox or holds a copy of it, once or twice. The socket's random
 * generator decides. */
void faults_apply(struct datagram_context *, struct watch *, struct reply, struct outbox *);

/* Sends some of the held replies whose time has come, in proportion to the last batch read. */
void faults_send_due(struct datagram_context *);

/* Before the worker leaves its listener set for this one, which may be NULL. A held reply moves to
 * the new set if its socket does, and is otherwise dropped. */
void faults_follow(struct datagram_context *, const struct listener_set *);
