/* Makes the reply to one datagram: udp_greeting if it starts with "WHO?", else the service's. */
#pragma once

#include "echod/datagram/context.h"

/* Whether the datagram can get a reply, and so counts toward udp_rate. */
bool answer_is_due(const struct listener *, const struct datagram *);

/* Writes up to DATAGRAM_SIZE_MAX bytes, and returns how many. Negative: there is no reply.
 * `session` is NULL without DTLS. */
ssize_t answer_make(struct datagram_context *, const struct listener_entry *,
                    const struct datagram *, const SSL *session, char *reply);

/* Renders a greeting into context->buffers->greeting, and returns its size. */
size_t answer_render_greeting(struct datagram_context *, const struct listener_entry *,
                              const struct greeting *, const struct flow *, const SSL *session);
