/* A transport turns the bytes on the wire into payload, and back. It never touches the socket. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct connection;

/* It points into the worker's buffers, and is valid until the next connection is served. */
struct payload {
    const char *bytes;
    size_t size;
    bool is_last; /* The client has ended its stream in the transport's own way. */
};

struct transport {
    struct payload (*decode)(struct connection *, const char *wire, size_t size);
    void (*send)(struct connection *, const char *payload, size_t size);
    /* Optional. Announces a clean end, as close_notify does. Only the first call sends anything. */
    void (*send_close)(struct connection *);
    void (*release)(struct connection *); /* optional */
};
