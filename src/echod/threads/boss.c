#include "echod/threads/boss.h"

#include "echod/client/server.h"
#include "echod/threads/dispatch.h"
#include "lib/base/log.h"
#include "lib/loop/inbox.h"

#include <errno.h>
#include <stdlib.h>

/* Bounded, so that one busy listener starves neither the others nor the inbox. */
enum { ACCEPT_BATCH = INBOX_BATCH_MAX };

#define FULL_PIPES_BACKOFF (2 * MILLISECOND)

struct boss {
    struct loop *loop;
    struct server *server;
    const struct listener_set *set;
    struct event resume_timer;
    /* Accepted, and not yet a worker's. They stay here only while every worker's pipe is full. */
    struct accepted_socket held[ACCEPT_BATCH];
    size_t held_count;
    bool is_stopping;
    struct log_limit accept_failures;
};

/* NULL for a UDP socket, which is a worker's. */
static struct watch *watch_of(const struct boss *boss, size_t index)
{
    const struct listener_entry *entry = &boss->set->entries[index];
    return entry->socket->protocol == PROTOCOL_TCP ? &entry->watches[loop_index(boss->loop)] : NULL;
}

static void ignore_listeners(struct boss *boss)
{
    for (size_t i = 0; boss->set && i < boss->set->entry_count; i++)
        if (watch_of(boss, i))
            event_del(&watch_of(boss, i)->event);
}

/* A listening socket stays readable while clients wait in its backlog, so trying again at once
 * would only spin. */
static void pause_accepting(struct boss *boss, nanos span)
{
    ignore_listeners(boss);
    loop_set_timer(boss->loop, &boss->resume_timer, span);
}

static void pause_for_shortage(struct boss *boss, const struct listener_entry *entry)
{
    log_limited(&boss->accept_failures, "cannot accept",
                field_text("listener", entry->listener->name), field_errno());
    pause_accepting(boss, SHORTAGE_BACKOFF);
}

static void watch_listeners(struct boss *boss)
{
    for (size_t i = 0; boss->set && i < boss->set->entry_count; i++) {
        if (watch_of(boss, i) && event_add(&watch_of(boss, i)->event, NULL) < 0) {
            pause_for_shortage(boss, &boss->set->entries[i]);
            return;
        }
    }
}

static bool place_held(struct boss *boss)
{
    boss->held_count = dispatch_connections(boss->server, boss->held, boss->held_count);
    if (boss->held_count > 0)
        pause_accepting(boss, FULL_PIPES_BACKOFF);
    return boss->held_count == 0;
}

/* True if the next connection can be tried at once. */
static bool recover_from_accept(struct boss *boss, const struct listener_entry *entry)
{
    switch (errno) {
    case EAGAIN:
        return false;
    case EBADF:
    case EINVAL:
    case ENOTSOCK:
        log_error("listener failed", field_text("name", entry->listener->name), field_errno());
        loop_fail(boss->loop, "cannot accept");
        return false;
    /* These belong to the one connection, as accept(2) lists them. */
    case ECONNABORTED:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case EINTR:
    case ENETDOWN:
    case ENETUNREACH:
    case ENONET:
    case ENOPROTOOPT:
    case EOPNOTSUPP:
    case EPROTO:
        return true;
    default:
        pause_for_shortage(boss, entry);
        return false;
    }
}

static bool accept_one(struct boss *boss, const struct listener_entry *entry)
{
    struct address client;
    int fd = listen_socket_accept(entry->socket, &client);
    if (fd < 0)
        return recover_from_accept(boss, entry);
    boss->held_count += dispatch_admit(boss->server, &boss->held[boss->held_count], fd, &client,
                                       entry->listener, NULL);
    return boss->held_count < ACCEPT_BATCH || place_held(boss);
}

static void accept_up_to(struct boss *boss, const struct listener_entry *entry, long count)
{
    if (boss->held_count > 0)
        return;
    while (count-- > 0 && accept_one(boss, entry) && listen_socket_has_client(entry->socket))
        continue;
    place_held(boss);
}

static void on_listener(evutil_socket_t fd, short what, void *context)
{
    const struct watch *watch = context;
    accept_up_to(watch->watcher, watch->entry, ACCEPT_BATCH);
}

/* Closing a socket would reset the clients in its backlog, who believe that they are connected. */
static void leave_set(struct boss *boss, const struct listener_set *next)
{
    for (size_t i = 0; boss->set && i < boss->set->entry_count; i++) {
        const struct listener_entry *entry = &boss->set->entries[i];
        if (watch_of(boss, i) && listener_set_drops(next, entry->socket) &&
            (next || !boss->server->is_handing_over))
            accept_up_to(boss, entry, entry->listener->settings->backlog + 1);
    }
    ignore_listeners(boss);
}

void boss_follow(void *state, const struct listener_set *set)
{
    struct boss *boss = state;
    leave_set(boss, set);
    boss->set = set;
    for (size_t i = 0; i < boss->set->entry_count; i++)
        if (watch_of(boss, i))
            watch_assign(watch_of(boss, i), &boss->set->entries[i], loop_base(boss->loop),
                         on_listener, boss);
    if (!evtimer_pending(&boss->resume_timer, NULL))
        watch_listeners(boss);
}

static void wind_down(struct boss *boss)
{
    leave_set(boss, NULL);
    if (boss->held_count == 0)
        loop_finish(boss->loop);
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    struct boss *boss = context;
    if (!place_held(boss))
        return;
    if (boss->is_stopping)
        wind_down(boss);
    else
        watch_listeners(boss);
}

static void boss_stop(void *state, enum loop_phase phase)
{
    struct boss *boss = state;
    boss->is_stopping = true;
    if (phase == PHASE_DRAINING)
        wind_down(boss);
    else
        loop_finish(boss->loop);
}

static void *boss_create(struct loop *loop, void *server, struct error *error)
{
    struct boss *boss = malloc(sizeof *boss);
    if (!boss) {
        fail_memory(error);
        return NULL;
    }
    *boss = (struct boss){ .loop = loop, .server = server };
    evtimer_assign(&boss->resume_timer, loop_base(loop), on_resume, boss);
    return boss;
}

static void boss_end(void *state)
{
    struct boss *boss = state;
    ignore_listeners(boss);
    event_del(&boss->resume_timer);
    for (size_t i = 0; i < boss->held_count; i++)
        accepted_socket_dismiss(boss->server, &boss->held[i]);
}

const struct loop_role boss_role = {
    .name = "boss",
    .count_key = "boss_threads",
    .record_size = 1,
    .create = boss_create,
    .stop = boss_stop,
    .end = boss_end,
    .destroy = free,
};
