/* A small server for requests about the program itself. Each connection carries one request and its
 * answer. It takes a bounded number of callers, and times the slow ones out, but never for its own
 * delay. libevent's evhttp has neither bound, and drops its answer at a half-close. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/list.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/event_struct.h>
#include <stdbool.h>

enum { ADMIN_SOCKETS_MAX = 2, ADMIN_REQUEST_MAX = 16 * 1024 };

enum caller_state {
    CALLER_REQUESTING,
    CALLER_WAITING, /* for its answer, with no time-out */
    CALLER_READING_ANSWER,
    CALLER_LEAVING, /* To close with unread input would reset it, and cut off the answer. */
};

struct caller {
    struct admin_server *server;
    int fd;
    struct evbuffer *answer;
    size_t size;
    char request[ADMIN_REQUEST_MAX];

    enum caller_state state;
    struct event event;
    nanos began_at;
    nanos waiting_since;
    struct list_link link;
};

struct admin_protocol {
    size_t callers_max;
    /* Optional. Whether to serve the peer of this socket at all. */
    bool (*admits)(struct admin_server *, int fd);
    /* Looks at the request so far. If it is whole, or fills the buffer, this calls caller_answer or
     * caller_hold. */
    void (*take_request)(struct caller *);
};

struct admin_server {
    const struct admin_protocol *protocol;
    struct event_base *base;
    uint64_t timeouts;

    struct event listeners[ADMIN_SOCKETS_MAX];
    size_t listener_count;
    struct event tick;
    struct list callers;
    size_t caller_count;
};

void admin_server_open(struct admin_server *, const struct admin_protocol *, struct event_base *);

/* Also for a zeroed server. It hangs up on every caller. */
void admin_server_close(struct admin_server *);

/* Accepts from these sockets, in place of the ones before. They stay their owner's. */
void admin_server_listen(struct admin_server *, const int *fds, size_t count);

/* The caller keeps its place until caller_answer or caller_hang_up. */
void caller_hold(struct caller *);

/* Sends `head`, and then what is in the caller's `answer`. Both of these free the caller. */
void caller_answer(struct caller *, const char *head);
void caller_hang_up(struct caller *);
