/* One connection that sends numbered messages, and holds every byte that returns against them. */
#pragma once

#include "probe/flights.h"
#include "probe/link.h"

#include <event2/event.h>
#include <event2/event_struct.h>

struct session;

enum outcome {
    OUTCOME_RETURNED,
    OUTCOME_OVERDUE,  /* it may yet turn out late */
    OUTCOME_LATE,     /* it was overdue before */
    OUTCOME_REPEATED, /* UDP only */
};

struct news {
    enum outcome outcome;
    uint64_t number;
    nanos time; /* since it was due; negative if that is forgotten */
    nanos now;
};

/* Each may send on the session or close it, but must not open it again before it returns. */
struct session_handlers {
    void (*opened)(struct session *);
    void (*heard)(struct session *, const struct news *);
    /* It is closed already. `unanswered` messages were still awaited. */
    void (*ended)(struct session *, const struct problem *, uint64_t unanswered);
};

/* What the sessions of one thread share. */
struct session_home {
    struct target *target;
    struct event_base *base;
    const struct session_handlers *handlers;
    void *context;
    uint64_t callbacks;
    char buffer[PATTERN_SPAN];
};

/* Starts zeroed, and can be opened again once it is closed. */
struct session {
    struct session_home *home;
    enum { SESSION_CLOSED, SESSION_OPENING, SESSION_OPEN } state;
    struct link link;
    struct flights flights;
    uint64_t origin; /* each has its own part of the pattern, so crossed connections show */
    uint64_t sent;   /* bytes for a stream, datagrams for UDP */
    uint64_t received;
    bool was_open;
    bool is_blocked;
    struct event event;
    struct event timer;
};

/* A failure may reach `ended` before these return. */
void session_open(struct session *, struct session_home *);
void session_send(struct session *, nanos due);

void session_close(struct session *, bool with_reset);

/* For the two ways of exchanging messages. */
struct exchange {
    /* Each is false once the session has ended, or with a problem that is to end it. */
    bool (*write)(struct session *, struct problem *);
    bool (*judge)(struct session *, const char *bytes, size_t size, struct problem *);
};

extern const struct exchange stream_exchange;
extern const struct exchange datagram_exchange;

/* A whole message came back as it was sent. False: the handler closed the session. */
bool session_note_return(struct session *, uint64_t number, nanos now);
