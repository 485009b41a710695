#include "echod/process/reload.h"

#include "echod/admin/status.h"
#include "echod/listener/binder.h"
#include "echod/process/descriptor_budget.h"
#include "echod/process/systemd.h"
#include "echod/settings/keys.h"
#include "echod/settings/load.h"
#include "echod/settings/rules.h"
#include "echod/threads/boss.h"
#include "echod/threads/worker.h"

#include <stdlib.h>

struct reload {
    struct task task;
    struct daemon *daemon;
    struct caller *caller;

    /* Beside the daemon's keyring, the task's thread uses only these. */
    struct settings_source source;
    struct settings *running;
    struct listener_set *set; /* the result; NULL after a failure */
};

static void begin(struct task *task)
{
    struct reload *reload = (struct reload *)task;
    struct daemon *daemon = reload->daemon;
    if (!reload->caller)
        daemon->is_hup_waiting = false;
    if (!daemon->is_stopping)
        systemd_notify("RELOADING=1");
    reload->running = settings_retain(daemon->listener_set->settings);
    reload->source = daemon->source;
    /* A file that has gone is an accident, not a wish for the defaults. */
    if (reload->running->path)
        reload->source.may_be_missing = false;
}

/* A pipe is empty the second time, which would pass for a file with no settings. */
static bool check_source(const struct settings_source *source, struct error *error)
{
    if (settings_source_is_pipe(source))
        return fail(error, "%s: a pipe cannot be read again; start echod with a file",
                    source->path);
    return true;
}

static void load(struct task *task)
{
    struct reload *reload = (struct reload *)task;
    struct error *error = &task->error;
    struct settings *settings =
        check_source(&reload->source, error) ? settings_load(&reload->source, error) : NULL;
    if (settings && settings_check_reload(reload->running, settings, error))
        reload->set = listener_set_new(settings, &reload->daemon->keyring, error);
    settings_release(settings);
}

static void commit(struct daemon *daemon, struct listener_set *set, long capacity)
{
    log_set_level(set->settings->log_level);
    log_set_format(set->settings->log_format);
    rules_log_warnings(set->settings);
    rules_log_unused_keys(set->settings);
    server_configure(&daemon->server, set->settings, capacity);
    binder_commit(set, daemon->listener_set);
    bosses_follow(daemon->bosses, set);
    workers_follow(&daemon->server, daemon->listener_set, set);
    listener_set_free(daemon->listener_set);
    daemon->listener_set = set;
    status_log_listeners(daemon);
}

/* New sockets must not take the descriptors that are kept for the health check and --status. */
static bool make_room(struct daemon *daemon, const struct listener_set *set, long capacity,
                      struct error *error)
{
    struct admission *admission = &daemon->server.admission;
    return admission_shrink(admission, capacity) ||
           fail(error,
                "%s: the new sockets leave descriptors for %ld connections, but %ld are open; use "
                "fewer ports, try again when clients have left, or raise the descriptor limit "
                "(ulimit -n, LimitNOFILE=)",
                set->settings->path ? set->settings->path : "command line", capacity,
                (long)admission->open);
}

/* On success the daemon has taken the set. */
static bool apply(struct daemon *daemon, struct listener_set *set, struct error *error)
{
    struct http_sockets http = { 0 };
    long capacity = 0;
    if (activated_claim(set, daemon->listener_set, error) &&
        descriptor_budget_check(set, daemon->server.worker_count, error) &&
        binder_bind(set, daemon->listener_set, error) &&
        listener_set_finish(set, &daemon->server.registry, error) &&
        http_sockets_bind(&http, &daemon->http.sockets, set->settings, error))
        capacity = descriptor_budget(set, daemon->server.worker_count,
                                     set->entry_count + http.count, error);
    bool is_applied = capacity && make_room(daemon, set, capacity, error);
    if (is_applied) {
        commit(daemon, set, capacity);
        http_listen_on(&daemon->http, &http);
    }
    http_sockets_clear(&http);
    return is_applied;
}

static void report(struct daemon *daemon, struct caller *caller, struct error *error)
{
    static const char failed[] = "reload failed; the old settings stay";
    daemon->last_reload_failed = error->count > 0;
    if (error->count == 0) {
        daemon->reloads_succeeded++;
        log_info("reloaded", field_number("listeners", daemon->listener_set->listener_count));
    } else {
        daemon->reloads_failed++;
        log_problems(error);
        log_error(failed, field_number("problems", error->count));
        fail(error, "%s", failed);
    }
    status_notify(daemon, "READY=1");
    if (caller) {
        evbuffer_add_printf(control_text(caller), "reloaded\n");
        control_answer(caller, error);
    }
}

static void ignore(struct caller *caller)
{
    log_warning("reload ignored", field_text("cause", "stopping"));
    struct error error = { 0 };
    fail(&error, "echod is stopping, and reloads nothing");
    if (caller)
        control_answer(caller, &error);
}

static void finish(struct task *task)
{
    struct reload *reload = (struct reload *)task;
    struct daemon *daemon = reload->daemon;
    if (!reload->caller && !reload->running)
        daemon->is_hup_waiting = false;
    if (daemon->is_stopping || !reload->set || !apply(daemon, reload->set, &task->error))
        listener_set_free(reload->set);
    settings_release(reload->running);
    if (daemon->is_stopping)
        ignore(reload->caller);
    else
        report(daemon, reload->caller, &task->error);
    free(reload);
}

void reload_request(struct daemon *daemon, struct caller *caller)
{
    if (daemon->is_stopping) {
        ignore(caller);
        return;
    }
    /* One reload that has not begun serves any number of signals. */
    if (!caller && daemon->is_hup_waiting)
        return;
    struct reload *reload = malloc(sizeof *reload);
    if (!reload) {
        struct error error = { 0 };
        fail_memory(&error);
        report(daemon, caller, &error);
        return;
    }
    *reload = (struct reload){ .task = { .begin = begin, .run = load, .finish = finish },
                               .daemon = daemon,
                               .caller = caller };
    daemon->is_hup_waiting |= !caller;
    task_queue_add(&daemon->reloads, &reload->task);
}
