/* One connection that sends numbered messages, and compares every byte that returns. It notes in
 * the evidence what counts for every command: its opening, its echoes, and what was unanswered. */
#pragma once

#include "echoprobe/engine/pending.h"
#include "echoprobe/engine/run.h"
#include "echoprobe/net/link.h"

struct session;

/* Each may send on the session or close it, but must neither free it nor open it again. */
struct session_handlers {
    void (*on_open)(struct session *);
    void (*on_result)(struct session *, const struct message_result *);
    /* The session is closed after this returns, and its messages in flight are lost. */
    void (*on_failure)(struct session *, const struct problem *);
    /* Optional. It takes the place of the read, and leads to session_read in the same turn. */
    void (*on_readable)(struct session *);
};

/* How messages become bytes on the link, and how those that return are compared. */
struct exchange {
    /* Each is false once the session has closed, or with a problem that is to end it. */
    bool (*write)(struct session *, struct problem *);
    bool (*compare)(struct session *, const char *bytes, size_t size, struct problem *);
    /* Optional. The first call that `write` will make. `room` can hold a datagram. */
    struct socket_transfer (*next_write)(const struct session *, char *room);
};

/* In exchange.c. A session takes the one for its transport, unless it is given another. */
extern const struct exchange stream_exchange;
extern const struct exchange datagram_exchange;

/* Starts zeroed, and can be opened again once it is closed. */
struct session {
    struct reactor *reactor;
    const struct session_handlers *handlers;
    const struct exchange *exchange;
    enum { SESSION_CLOSED, SESSION_OPENING, SESSION_OPEN } state;
    struct link link;
    struct pending pending;
    uint64_t origin; /* Each has its own part of the pattern, so crossed connections show. */
    uint64_t sent;   /* bytes for a stream, datagrams for UDP */
    uint64_t received;
    uint64_t after_highest_returned; /* one more than that message's number */
    nanos last_heard_at;
    bool has_failed;
    bool is_blocked; /* The socket took no more, so the session waits until it is writable. */
    bool is_queued_to_read; /* in a batch */
    bool is_queued_to_write;
    struct event event;
    struct event timer;
};

/* A failure may reach the handlers before these return. */
void session_open(struct session *, struct reactor *, const struct session_handlers *,
                  struct link_request);
void session_send(struct session *, nanos due, nanos sent_at);
/* The two halves of session_send. The first returns whether the second is due. */
bool session_add_message(struct session *, nanos due, nanos sent_at);
void session_write(struct session *);
/* Reads once, and compares. Returns whether anything came, and the session is still open. */
bool session_read(struct session *, char *buffer, size_t capacity);
/* Over plain UDP, asks WHO? again. The answer reaches on_open. */
void session_ask_again(struct session *);

void session_close(struct session *, bool with_reset);

/* For an exchange: a whole message came back as it was sent. False: the session has closed. */
bool session_note_return(struct session *, uint64_t number, nanos now);
