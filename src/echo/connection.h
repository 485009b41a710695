/* The core of a connection: a socket, the bytes that it would not take yet, and one way out.
 * A stage decides what happens to input, and a transport how text lies on the wire. */
#pragma once

#include "echo/worker.h"
#include "listener/reasons.h"

#include <event2/event_struct.h>

struct connection;

/* Only `read` is required. No stage is asked to read while bytes are pending. */
struct stage {
    void (*read)(struct connection *);
    void (*flushed)(struct connection *);    /* the pending bytes are gone */
    void (*expired)(struct connection *);    /* see timer_set_deadline */
    bool (*owes)(const struct connection *); /* it holds bytes that are yet to be echoed */
    /* No more input is likely. True: it was holding bytes back for more, and has let them go. */
    bool (*stop_waiting)(struct connection *);
    void (*leave)(struct connection *);
    bool reads_in_batches; /* its `read` calls connection_receive once, and expects little */
};

/* Lies in the worker's scratch space. */
struct input {
    const char *text;
    size_t size;
    bool is_last;
};

struct transport {
    struct input (*receive)(struct connection *);
    void (*send)(struct connection *, const char *text, size_t size);
    void (*say_goodbye)(struct connection *); /* optional */
    void (*release)(struct connection *);     /* optional */
};

struct pending {
    size_t sent;
    size_t size;
    char bytes[];
};

struct connection {
    struct event event;
    struct worker *worker;
    const struct stage *stage;
    const struct transport *transport;
    struct pending *pending;
    struct timer *timer;
    struct worker_counters *counts;
    uint64_t echoed;
    short watched;
    bool is_paused; /* the stage wants no input for now */
    bool is_batched;
    bool peer_has_ended;
    bool is_finishing;
    bool is_closed;
    bool is_kept; /* for the next process */
    bool is_announced;
    bool is_health_check; /* a proxy said so, and how it ends is no news */
    enum close_reason reason;
    struct accepted_socket accepted;
    void *stage_state;
    void *transport_state;
    nanos opened_at;
    LIST_ENTRY(connection) link;
};

/* Takes all that the accepted socket owns, also when it fails. */
struct connection *connection_new(struct worker *, const struct accepted_socket *);

/* Logs that it has opened, once its client is known. */
void connection_announce(struct connection *);

/* Ends each callback: frees a closed connection, or watches for what it needs next. */
void connection_settle(struct connection *);

void connection_enter(struct connection *, const struct stage *, void *state);

/* A `leave` for a stage whose state is one allocation. */
void connection_free_stage_state(struct connection *);

/* Whether the process, as opposed to the kernel, holds bytes for the client. */
bool connection_holds_bytes(const struct connection *);

/* From the socket into scratch->received. Zero also for the end, a failure or nothing yet. */
size_t connection_read(struct connection *, size_t capacity, int flags);

/* To the socket. What it does not take becomes pending. */
void connection_write(struct connection *, const char *bytes, size_t size);

/* Room at the end of the pending bytes, for the caller to fill. NULL: the connection is closed. */
char *connection_reserve(struct connection *, size_t size);

/* For a batch: the stage reads what the transfer received, and all that it writes stays pending. */
void connection_feed(struct connection *, const struct transfer *);

/* The result of sending the pending bytes: a count, or -errno. */
void connection_note_sent(struct connection *, ssize_t result);

/* Through the transport. */
struct input connection_receive(struct connection *);
void connection_echo(struct connection *, const char *text, size_t size);

/* Marks the connection; it stays valid until it settles. */
void connection_close(struct connection *, enum close_reason);

/* Closes it for the cause in errno. */
void connection_fail(struct connection *);

/* Closes it while bytes may be owed. If some are lost, the peer sees a reset and not an end. */
void connection_cut(struct connection *, enum close_reason);

/* Closes it because time for draining is up. */
void connection_abort(struct connection *);

static inline const struct listener_settings *connection_settings(const struct connection *of)
{
    return of->accepted.listener->settings;
}
