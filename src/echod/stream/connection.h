/* One TCP connection: its state, and the moves between states. The rest of this folder acts on it.
 * docs/architecture.md follows a connection through those files, and draws the states. */
#pragma once

#include "echod/stream/context.h"

#include <event2/event_struct.h>

/* A connection only ever moves down this list, and may skip states. */
enum connection_state {
    STATE_OPENING, /* An opening step gets the input: PROXY header, TLS handshake, greeting. */
    STATE_SERVING, /* The service gets the input. */
    STATE_CLOSING, /* Input is discarded, while the output that is still owed is delivered. */
    STATE_CLOSED,  /* It is freed as soon as the current callback has finished with it. */
};

struct connection;

/* It points into the worker's buffers, and is valid until the next connection is served. */
struct payload {
    const char *bytes;
    size_t size;
    bool is_last; /* The client has ended its stream in the transport's own way. */
};

/* Turns the bytes on the wire into payload, and back. See transport.c. */
struct transport {
    struct payload (*decode)(struct connection *, const char *wire, size_t size);
    void (*send)(struct connection *, const char *payload, size_t size);
    /* Optional. Announces a clean end, as close_notify does. Only the first call sends anything. */
    void (*send_close)(struct connection *);
    void (*release)(struct connection *); /* optional */
};

struct connection {
    struct event event;
    struct stream_context *context;
    const struct transport *transport;
    const struct service *service;
    struct worker_counters *counters;
    uint64_t received; /* payload from the client */
    uint64_t sent;     /* payload from the service, after any faults */

    /* Each of these is NULL while the connection has no need of it. */
    struct unsent *unsent;
    struct fault_queue *fault_queue;
    struct fault_close *fault_close;
    struct timing *timing;
    void *transport_state;
    void *step_state;
    struct proxy_facts *proxy_facts;

    /* These are narrow, since each byte here counts for every idle connection. */
    enum connection_state state : 8;
    enum close_reason reason : 8; /* set when it leaves opening or serving */
    enum work_kind queued_for : 8;
    uint32_t buffered; /* the memory of `unsent` and `fault_queue` */
    short watched;     /* the libevent flags of `event`; 0: it is not added */
    uint8_t step;      /* the row of the current opening step */
    bool is_bulk;      /* The last read was large, so the next one probably is too. */
    bool is_writable;  /* The event that queued it said that the socket has room. */
    bool peer_has_ended;
    bool will_hand_over;  /* A restart is under way, and keeps this connection. */
    bool is_health_check; /* The PROXY header was LOCAL, so a failed handshake is not logged. */

    struct accepted_socket accepted;
    nanos opened_at;
    struct list_link link;
    struct list_link queue_link;
};

/* What the time-outs need to remember. A connection without any time limit has none. */
struct timing {
    struct timer timer;
    nanos last_activity;
    nanos waited_for_server; /* while opening; it does not count toward handshake_timeout */
    nanos next_check;        /* when to look at the kernel's queues again, which raise no event */
    nanos lingering_since;   /* 0 until a closing connection has given the kernel all its output */
    int unacknowledged;      /* the length of the kernel's send queue at the last look */
};

/* From opening to serving. */
void connection_start_serving(struct connection *);

/* Output waits in echod, or in the kernel for its acknowledgement. */
bool connection_has_undelivered_bytes(const struct connection *);

/* The one way to end a connection. The reason decides whether it first finishes sending; if any
 * output is dropped, the client sees a reset. The connection stays valid for the caller. */
void connection_end(struct connection *, enum close_reason);

/* connection_end, with the reason that errno gives. */
void connection_fail(struct connection *);

/* From closing to closed, once there is nothing more to wait for. */
void connection_finish_closing(struct connection *);

/* Counts memory that holds output, against max_buffer_mib. A negative change gives it back. */
void connection_add_buffered(struct connection *, long long change);

/* Allocates `timing` if the connection has none yet. NULL: there is no memory, and the connection
 * has ended. */
struct timing *connection_need_timing(struct connection *);

/* Bytes have moved, so idle_timeout starts again. */
static inline void connection_note_activity(struct connection *connection)
{
    if (connection->timing)
        connection->timing->last_activity = clock_now();
}

/* Counts payload, in the connection and in its listener's metrics. */
static inline void connection_count(struct connection *connection, size_t received, size_t sent)
{
    connection->received += received;
    connection->sent += sent;
    counter_add(&connection->counters->received_bytes, received);
    counter_add(&connection->counters->sent_bytes, sent);
}

static inline const struct listener_settings *connection_settings(const struct connection *of)
{
    return of->accepted.listener->settings;
}
