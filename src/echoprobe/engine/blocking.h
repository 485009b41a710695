/* Sessions for the commands that do one thing after another. Each call waits by turning the
 * reactor's loop. Once such a session is open, its owner reads and writes its link. */
#pragma once

#include "echoprobe/engine/session.h"

/* session_close is needed either way. */
bool blocking_open(struct reactor *, struct session *, struct link_request, struct problem *);

/* `wanted` and `ready` hold EV_READ and EV_WRITE. */
struct awaited_socket {
    struct session *session;
    short wanted;
    short ready;
};

/* Returns by `until`, or once any is ready. False, with the problem, once the run must stop. */
bool blocking_wait(struct reactor *, struct awaited_socket *, size_t count, nanos until,
                   struct problem *);

/* As link_read, into the reactor's buffer. LINK_AGAIN: nothing came by `until`. */
ssize_t blocking_read(struct session *, nanos until, struct problem *);

/* For a port of the target that gave no byte in clear text: tries a handshake there. Returns the
 * advice to add --tls or --dtls, or NULL. */
const char *blocking_look_for_encryption(struct reactor *, uint16_t port);
