/* One TCP connection: its state, and the moves between states. The rest of this folder acts on it.
 * docs/architecture.md follows a connection through those files, and draws the states. */
#pragma once

#include "echod/stream/context.h"

#include <event2/event_struct.h>

/* A connection only ever moves down this list, and may skip states. */
enum connection_state {
    STATE_OPENING,   /* An opening step gets the input: PROXY header, TLS handshake, greeting. */
    STATE_SERVING,   /* The service gets the input. */
    STATE_CLOSING,   /* Input is discarded, while the output that is still owed is sent. */
    STATE_LINGERING, /* The kernel has all of the output, which has yet to arrive. */
    STATE_CLOSED,    /* It is freed as soon as the current callback has finished with it. */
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
    struct client client; /* first; its `held` is the memory of `unsent` and `filter` */
    struct event event;
    struct stream_context *context;
    const struct transport *transport;
    const struct service *service;
    struct worker_counters *counters;

    /* Each of these is NULL while the connection has no need of it. */
    struct unsent *unsent;
    struct fault_filter *filter;
    struct timing *timing;
    void *transport_state;
    void *step_state;
    struct proxy_facts *proxy_facts;

    /* These are narrow, since each byte here counts for every idle connection. */
    int fd;
    enum connection_state state : 8;
    enum close_reason reason : 8; /* set when it leaves opening or serving */
    enum work_kind queued_for : 8;
    short watched;    /* the libevent flags of `event`; 0: it is not added */
    uint8_t step;     /* the row of the current opening step */
    bool is_bulk;     /* The last read was large, so the next one probably is too. */
    bool is_writable; /* The event that queued it said that the socket has room. */
    bool peer_has_ended;
    bool will_hand_over;  /* A restart is under way, and keeps this connection. */
    bool is_health_check; /* The PROXY header was LOCAL, so a failed handshake is not logged. */

    struct list_link queue_link;
};

/* What a connection carries from one process to the next in a restart. */
struct kept_state {
    const struct service *service; /* It stays the same even if the listener's has changed. */
    const char *unsent;
    size_t unsent_size;
};

/* The record in a worker's inbox, from which the worker makes a connection. */
struct accepted_socket {
    struct client client;
    int fd;
    struct kept_state *kept; /* one allocation; NULL for a new connection */
};

/* What the time-outs need to remember. A connection without any time limit has none. */
struct timing {
    struct timer timer;
    nanos waited_for_server; /* while opening; it does not count toward handshake_timeout */
    nanos next_check;        /* when to look at the kernel's queues again, which raise no event */
    nanos lingering_since;
    int unacknowledged; /* the length of the kernel's send queue at the last look */
};

/* Closes the socket, and releases all else that the record owns. */
void accepted_socket_dismiss(struct server *, struct accepted_socket *);

static inline bool connection_is_closing(const struct connection *connection)
{
    return connection->state == STATE_CLOSING || connection->state == STATE_LINGERING;
}

/* From opening to serving. */
void connection_start_serving(struct connection *);

/* Output waits in echod, or in the kernel for its acknowledgement. */
bool connection_has_undelivered_bytes(const struct connection *);

/* The one way to end a connection. The reason decides whether it first finishes sending; if any
 * output is dropped, the client sees a reset. The connection stays valid for the caller. */
void connection_end(struct connection *, enum close_reason);

/* connection_end, with the reason that errno gives. */
void connection_fail(struct connection *);

/* From closing to lingering, and from either to closed once there is nothing to wait for. */
void connection_start_lingering(struct connection *);
void connection_finish_closing(struct connection *);

/* Counts memory that holds output, against max_buffer_mib. A negative change gives it back. */
void connection_charge(struct connection *, long long change);

/* Whether the budget lets it hold that much more output. */
bool connection_may_hold(const struct connection *, size_t size);

/* How many bytes, of `most`, it may read or produce now. It is at least LEAST_ROOM of them. */
size_t connection_room(const struct connection *, size_t most);

/* Allocates `timing` if the connection has none yet. NULL: there is no memory, and the connection
 * has ended. */
struct timing *connection_need_timing(struct connection *);

/* Bytes have moved, so idle_timeout starts again. */
static inline void connection_note_activity(struct connection *connection)
{
    /* Without a time-out, the start of the turn is exact enough, and costs nothing. */
    nanos turn_began_at = connection->context->turn->began_at;
    connection->client.last_activity =
        connection->timing || !turn_began_at ? clock_now() : turn_began_at;
}

/* Counts payload, in the connection and in its listener's metrics. */
static inline void connection_count(struct connection *connection, size_t received, size_t sent)
{
    connection->client.received += received;
    connection->client.sent += sent;
    counter_add(&connection->counters->received_bytes, received);
    counter_add(&connection->counters->sent_bytes, sent);
}

static inline const struct listener_settings *connection_settings(const struct connection *of)
{
    return of->client.listener->settings;
}
