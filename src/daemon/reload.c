#include "daemon/reload.h"

#include "accept/binder.h"
#include "accept/boss.h"
#include "daemon/descriptor_budget.h"
#include "daemon/status.h"
#include "daemon/systemd.h"
#include "echo/udp.h"
#include "settings/compare.h"
#include "settings/load.h"

#include <sys/stat.h>

/* A pipe is empty the second time, which would pass for a file with no settings. */
static bool check_source(const struct settings_source *source, struct error *error)
{
    struct stat status;
    if (stat(source->path, &status) == 0 && S_ISFIFO(status.st_mode))
        return fail(error, "%s: a pipe cannot be read again; start echod with a file",
                    source->path);
    return true;
}

static void commit(struct daemon *daemon, struct listener_set *set, long capacity)
{
    log_set_level(set->settings->log_level);
    server_configure(&daemon->server, set->settings, capacity);
    binder_commit(set, daemon->listener_set);
    bosses_follow(daemon->bosses, set);
    udp_follow(daemon->server.workers, daemon->listener_set, set);
    listener_set_free(daemon->listener_set);
    daemon->listener_set = set;
    status_log_listeners(daemon);
}

static bool apply(struct daemon *daemon, struct settings *settings, struct error *error)
{
    if (!settings_check_reload(daemon->listener_set->settings, settings, error))
        return false;
    struct listener_set *set = listener_set_new(settings, &daemon->self_signed, error);
    long capacity = 0;
    if (set && binder_claim_activated(set, daemon->listener_set, error) &&
        binder_bind(set, daemon->listener_set, error) &&
        listener_set_finish(set, &daemon->server.registry, error))
        capacity = descriptor_budget((unsigned)settings->boss_threads, daemon->server.worker_count,
                                     set->entry_count, error);
    if (capacity)
        commit(daemon, set, capacity);
    else
        listener_set_free(set);
    return capacity;
}

bool reload(struct daemon *daemon, struct error *error)
{
    if (daemon->is_stopping) {
        log_warning("reload ignored cause=stopping");
        return fail(error, "echod is stopping, and reloads nothing");
    }
    systemd_notify("RELOADING=1");
    /* A file that has gone is an accident, not a wish for the defaults. */
    if (daemon->listener_set->settings->path)
        daemon->source.may_be_missing = false;
    struct settings *settings =
        check_source(&daemon->source, error) ? settings_load(&daemon->source, error) : NULL;
    bool is_applied = settings && apply(daemon, settings, error);
    settings_release(settings);

    if (is_applied) {
        daemon->reloads_succeeded++;
        log_info("reloaded listeners=%zu", daemon->listener_set->listener_count);
    } else {
        daemon->reloads_failed++;
        log_problems(error);
        log_error("reload failed; the old settings stay problems=%u", error->count);
    }
    daemon->last_reload_failed = !is_applied;
    status_notify(daemon, "READY=1");
    return is_applied;
}
