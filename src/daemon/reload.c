#include "daemon/reload.h"

#include "accept/binder.h"
#include "accept/boss.h"
#include "daemon/budget.h"
#include "daemon/status.h"
#include "daemon/systemd.h"
#include "echo/udp.h"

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

static void commit(struct daemon *daemon, struct roster *roster, long capacity)
{
    log_set_level(roster->settings->log_level);
    service_configure(&daemon->service, roster->settings, capacity);
    binder_commit(roster, daemon->roster);
    bosses_follow(daemon->bosses, roster);
    udp_follow(daemon->service.workers, daemon->roster, roster);
    roster_free(daemon->roster);
    daemon->roster = roster;
    status_log_listeners(daemon);
}

static bool apply(struct daemon *daemon, struct settings *settings, struct error *error)
{
    if (!settings_check_reload(daemon->roster->settings, settings, error))
        return false;
    struct roster *roster = roster_new(settings, &daemon->self_signed, error);
    long capacity = 0;
    if (roster && binder_claim_activated(roster, daemon->roster, error) &&
        binder_bind(roster, daemon->roster, error) &&
        roster_finish(roster, &daemon->service.ledger, error))
        capacity = budget_connections((unsigned)settings->boss_threads,
                                      daemon->service.worker_count, roster->entry_count, error);
    if (capacity)
        commit(daemon, roster, capacity);
    else
        roster_free(roster);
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
    if (daemon->roster->settings->path)
        daemon->source.may_be_missing = false;
    struct settings *settings =
        check_source(&daemon->source, error) ? settings_load(&daemon->source, error) : NULL;
    bool is_applied = settings && apply(daemon, settings, error);
    settings_release(settings);

    if (is_applied) {
        daemon->reloads_succeeded++;
        log_info("reloaded listeners=%zu", daemon->roster->profile_count);
    } else {
        daemon->reloads_failed++;
        log_problems(error);
        log_error("reload failed; the old settings stay problems=%u", error->count);
    }
    daemon->last_reload_failed = !is_applied;
    status_notify(daemon, "READY=1");
    return is_applied;
}
