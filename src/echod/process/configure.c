#include "echod/process/configure.h"

#include "echod/admin/status.h"
#include "echod/listener/binder.h"
#include "echod/settings/keys.h"
#include "echod/settings/rules.h"
#include "echod/threads/boss.h"
#include "echod/threads/dispatch.h"
#include "echod/threads/worker.h"
#include "lib/base/descriptors.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* The standard streams, a base, the signals, the eventfd and the control socket. */
    MAIN_DESCRIPTORS = 9,
    /* For connections that are accepted only to be refused, and for files and requests. */
    RESERVE_MAX = 64,
    SPARE_MIN = 4,
};

/* The switch of the loops from one listener set to the next. It keeps the old set until then. */
struct changeover {
    struct changeover_call {
        struct loop_call call;
        struct changeover *changeover;
    } for_bosses, for_workers;
    unsigned unfinished;
    struct daemon *daemon;
    struct listener_set *before;
    struct listener_set *after;
};

bool configure_load(struct configuration *next, struct settings *settings, struct keyring *keyring,
                    struct error *error)
{
    next->set = listener_set_new(settings, keyring, error);
    next->http_set = next->set ? listener_set_new_for_http(settings, error) : NULL;
    next->changeover = next->http_set ? malloc(sizeof *next->changeover) : NULL;
    return next->changeover || (next->http_set && fail_memory(error));
}

bool configure_claim(const struct daemon *daemon, struct configuration *next, struct error *error)
{
    return binder_claim_activated(next->set, daemon->server.listener_set, error);
}

/* How many connections there is room for beside the threads and this many sockets. Zero, with an
 * error, if there is none. */
static long count_capacity(const struct listener_set *set, unsigned workers, size_t sockets,
                           struct error *error)
{
    long limit = descriptors_limit();
    long bosses = set->settings->boss_threads;
    long for_threads =
        MAIN_DESCRIPTORS + bosses * LOOP_DESCRIPTORS + (long)workers * WORKER_DESCRIPTORS;
    long needed = for_threads + (long)sockets;
    long spare = limit - needed;
    if (spare >= SPARE_MIN)
        return spare - MIN(RESERVE_MAX, spare / SPARE_MIN);

    const struct listener *largest = NULL;
    listener_set_count_wanted(set, &largest);
    if (for_threads >= (long)sockets || !largest)
        return fail(
            error,
            "worker_threads = %u and boss_threads = %ld need %ld descriptors, but the limit is "
            "%ld; use fewer threads, or raise the limit (ulimit -n, LimitNOFILE=)",
            workers, bosses, needed + SPARE_MIN, limit);
    return fail(
        error,
        "%s: with port = \"%s\", the listeners have %zu sockets and echod needs %ld "
        "descriptors, but the limit is %ld; use fewer ports, or raise the limit (ulimit -n, "
        "LimitNOFILE=)",
        PLACE_OF(largest->settings, "port"), PORTS_TEXT(&largest->settings->port), sockets,
        needed + SPARE_MIN, limit);
}

/* New sockets must not take the descriptors that are kept for the health check and --status. */
static bool make_room(struct admission *admission, const struct configuration *next,
                      struct error *error)
{
    const char *path = next->set->settings->path;
    return admission_shrink(admission, next->capacity) ||
           fail(error,
                "%s: the new sockets leave descriptors for %ld connections, but %ld are open; use "
                "fewer ports, try again when clients have left, or raise the descriptor limit "
                "(ulimit -n, LimitNOFILE=)",
                path ? path : "command line", next->capacity, (long)admission->open);
}

bool configure_has_descriptors(const struct daemon *daemon, const struct configuration *next,
                               struct error *error)
{
    size_t wanted = listener_set_count_wanted(next->set, &(const struct listener *){ NULL });
    return count_capacity(next->set, daemon->server.worker_count, wanted, error) > 0;
}

bool configure_bind(struct daemon *daemon, struct configuration *next, struct error *error)
{
    struct server *server = &daemon->server;
    struct listener_set *set = next->set;
    if (!configure_has_descriptors(daemon, next, error) ||
        !binder_bind(set, server->listener_set, error) ||
        !listener_set_finish(set, &server->registry, error) ||
        !binder_bind(next->http_set, daemon->admin.http_set, error))
        return false;
    next->capacity = count_capacity(set, server->worker_count,
                                    set->entry_count + next->http_set->entry_count, error);
    return next->capacity && make_room(&server->admission, next, error);
}

static struct changeover *changeover_of(struct loop_call *call)
{
    return ((struct changeover_call *)call)->changeover;
}

static bool switch_boss(struct loop_call *call, void *boss)
{
    boss_follow(boss, changeover_of(call)->after);
    return true;
}

static bool switch_worker(struct loop_call *call, void *worker)
{
    worker_follow(worker, changeover_of(call)->after);
    return true;
}

static void finish_call(struct loop_call *call)
{
    struct changeover *changeover = changeover_of(call);
    if (--changeover->unfinished > 0)
        return;
    listener_set_free(changeover->before);
    changeover->daemon->changeovers--;
    free(changeover);
}

/* These ports are free now, even if a stuck worker keeps the old set for ever. */
static void finish_bosses_call(struct loop_call *call)
{
    const struct changeover *changeover = changeover_of(call);
    for (size_t i = 0; i < changeover->before->entry_count; i++) {
        struct listen_socket *socket = changeover->before->entries[i].socket;
        if (socket->protocol == PROTOCOL_TCP && listener_set_drops(changeover->after, socket))
            listen_socket_close(socket);
    }
    finish_call(call);
}

static void change_over(struct daemon *daemon, const struct configuration *next)
{
    struct server *server = &daemon->server;
    struct changeover *changeover = next->changeover;
    /* Without UDP, the workers have nothing to switch. */
    bool has_udp = next->set->has_udp || server->listener_set->has_udp;
    *changeover = (struct changeover){
        .for_bosses = { { .run = switch_boss, .finish = finish_bosses_call }, changeover },
        .for_workers = { { .run = switch_worker, .finish = finish_call }, changeover },
        .unfinished = 1 + has_udp,
        .daemon = daemon,
        .before = server->listener_set,
        .after = next->set,
    };
    daemon->changeovers++;
    server->listener_set = next->set;
    dispatch_udp_sockets(next->set, server->worker_count);
    group_call(server->bosses, &changeover->for_bosses.call);
    if (has_udp)
        group_call(server->workers, &changeover->for_workers.call);
}

void configure_commit(struct daemon *daemon, struct configuration *next)
{
    struct server *server = &daemon->server;
    const struct settings *settings = next->set->settings;
    log_set_level(settings->log_level);
    log_set_format(settings->log_format);
    rules_log_warnings(settings);
    rules_log_unused_keys(settings);
    server_configure(server, settings, next->capacity);
    binder_commit(next->set, server->listener_set);
    /* Inherited connections first, so that new ones cannot take their places. */
    if (daemon->inheritance.count > 0)
        handover_take_connections(&daemon->inheritance, next->set, server);
    listener_set_forget_tls_sessions(server->listener_set);
    change_over(daemon, next);
    status_log_listeners(next->set);
    admin_serve_http_on(&daemon->admin, next->http_set);
    *next = (struct configuration){ 0 };
}

void configuration_clear(struct configuration *next)
{
    listener_set_free(next->set);
    listener_set_free(next->http_set);
    free(next->changeover);
    *next = (struct configuration){ 0 };
}
