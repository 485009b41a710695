/* A service decides what a client gets back. It sees only payload: the core has dealt with the
 * socket, TLS and the PROXY header, and applies any faults to what the service sends. */
#pragma once

#include "echod/settings/settings.h"

/* What a service has during one call. A service has no other state than `position`. */
struct service_io {
    const struct listener_settings *settings;
    uint64_t position; /* how many bytes the service has sent on this connection */
    bool is_finished;  /* The service sets this to close the connection once its bytes are sent. */
    void (*send)(void *target, const char *bytes, size_t size);
    void *target;
};

/* Copies the bytes, and never waits. For a datagram, all that one call sends makes one reply. */
static inline void service_send(struct service_io *io, const char *bytes, size_t size)
{
    io->position += size;
    io->send(io->target, bytes, size);
}

/* Only the name is required. Input for which a service has no handler is discarded. What a handler
 * sends is held until the client takes it, so it should not send much more than it was given. */
struct service {
    const char *name;
    /* Once for each connection, after any handshake and greeting. */
    void (*on_open)(struct service_io *);
    /* For each piece of the client's stream, which may be split anywhere. When that stream ends,
     * the connection closes, unless the service has on_writable. */
    void (*on_input)(struct service_io *, const char *bytes, size_t size);
    /* For a service that sends without being asked: whenever all its earlier output has left and
     * the socket has room. It sends up to `room` bytes. If it sends none, it has finished. */
    void (*on_writable)(struct service_io *, size_t room);
    /* For each UDP datagram. If it sends nothing, not even 0 bytes, there is no reply. */
    void (*on_datagram)(struct service_io *, const char *bytes, size_t size);
    bool amplifies;        /* A reply over UDP may be larger than its request. */
    bool can_splice;       /* Its output is its input, so bulk data need not leave the kernel. */
    bool survives_restart; /* Its plain connections are handed over to the next process. */
};
