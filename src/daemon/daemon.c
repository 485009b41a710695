#include "daemon/daemon.h"

#include "accept/binder.h"
#include "accept/boss.h"
#include "base/cpus.h"
#include "base/descriptors.h"
#include "daemon/descriptor_budget.h"
#include "daemon/events.h"
#include "daemon/signals.h"
#include "daemon/status.h"
#include "daemon/stop.h"
#include "echo/udp.h"
#include "echo/worker.h"
#include "settings/load.h"
#include "settings/print.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sysexits.h>

static int report(const struct error *error, int status)
{
    log_problems(error);
    return error->out_of_resources ? EXIT_FAILURE : status;
}

/* Everything that can show the settings to be bad. */
static bool load(struct daemon *daemon, struct error *error)
{
    struct settings *settings = settings_load(&daemon->source, error);
    if (!settings)
        return false;
    log_set_level(settings->log_level);
    daemon->listener_set = listener_set_new(settings, &daemon->self_signed, error);
    settings_release(settings);
    return daemon->listener_set && handover_take_sockets(&daemon->inheritance, error) &&
           binder_claim_activated(daemon->listener_set, daemon->inheritance.sockets, error);
}

static unsigned count_workers(const struct settings *settings)
{
    if (settings->worker_threads)
        return (unsigned)settings->worker_threads;
    unsigned cpus = cpus_usable();
    return MIN(2 * cpus, WORKERS_MAX);
}

static bool start(struct daemon *daemon, struct error *error)
{
    struct server *server = &daemon->server;
    unsigned bosses = (unsigned)daemon->listener_set->settings->boss_threads;
    unsigned workers = count_workers(daemon->listener_set->settings);
    if (!server_init(server, workers, error) ||
        !binder_bind(daemon->listener_set, daemon->inheritance.sockets, error) ||
        !listener_set_finish(daemon->listener_set, &server->registry, error))
        return false;
    long capacity = descriptor_budget(bosses, workers, daemon->listener_set->entry_count, error);
    if (!capacity || !events_open(daemon, error))
        return false;
    server_configure(server, daemon->listener_set->settings, capacity);
    server->workers = group_start(&worker_role, workers, server, daemon->ended_fd, error);
    if (server->workers)
        daemon->bosses = group_start(&boss_role, bosses, server, daemon->ended_fd, error);
    return daemon->bosses;
}

static void begin_serving(struct daemon *daemon)
{
    binder_commit(daemon->listener_set, daemon->inheritance.sockets);
    /* Inherited connections first, so that new ones cannot take their places. */
    handover_take_connections(&daemon->inheritance, daemon->listener_set, &daemon->server);
    handover_clear(&daemon->inheritance);
    bosses_follow(daemon->bosses, daemon->listener_set);
    udp_follow(daemon->server.workers, NULL, daemon->listener_set);

    status_log_listeners(daemon);
    if (daemon->http)
        http_log_addresses(daemon->http);
    log_info("ready bosses=%ld workers=%u backend=%s", daemon->listener_set->settings->boss_threads,
             daemon->server.worker_count, event_base_get_method(daemon->base));
    status_notify(daemon, "READY=1");
}

static bool has_failed(const struct daemon *daemon)
{
    return group_has_failed(daemon->bosses) || group_has_failed(daemon->server.workers);
}

static int serve(struct daemon *daemon)
{
    begin_serving(daemon);
    while (!daemon->stop_signal && !has_failed(daemon) && events_wait(daemon, NEVER))
        continue;

    bool was_asked = daemon->stop_signal;
    bool loops_have_ended = stop(daemon);
    int status = was_asked && !has_failed(daemon) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!loops_have_ended) {
        log_warning("stopped without a thread that does not answer");
        _Exit(status);
    }
    return status;
}

static void clear(struct daemon *daemon)
{
    group_free(daemon->bosses);
    group_free(daemon->server.workers);
    events_close(daemon);
    handover_clear(&daemon->inheritance);
    listener_set_free(daemon->listener_set);
    server_clear(&daemon->server);
    self_signed_clear(&daemon->self_signed);
}

int daemon_run(const struct settings_source *source)
{
    signals_hold();
    descriptors_raise_limit();
    struct daemon daemon = { .source = *source, .started_at = clock_now() };
    struct error error = { 0 };
    int status;
    if (!load(&daemon, &error))
        status = report(&error, EX_CONFIG);
    else if (!start(&daemon, &error))
        status = report(&error, EXIT_FAILURE);
    else
        status = serve(&daemon);
    if (!daemon.is_stopping)
        handover_return_sockets(daemon.inheritance.sockets);
    clear(&daemon);
    if (daemon.is_stopping)
        log_info("stopped");
    return status;
}

int daemon_check(const struct settings_source *source)
{
    /* The fingerprints of certificates that will never be served would only mislead. */
    log_set_level(LEVEL_WARNING);
    struct error error = { 0 };
    struct self_signed self_signed = { 0 };
    struct settings *settings = settings_load(source, &error);
    struct listener_set *set = settings ? listener_set_new(settings, &self_signed, &error) : NULL;
    if (set)
        printf("%s: settings are valid\n", settings->path ? settings->path : "no settings file");
    listener_set_free(set);
    self_signed_clear(&self_signed);
    settings_release(settings);
    return error.count ? report(&error, EX_CONFIG) : EXIT_SUCCESS;
}

int daemon_print_settings(const struct settings_source *source)
{
    struct error error = { 0 };
    struct settings *settings = settings_load(source, &error);
    if (!settings)
        return report(&error, EX_CONFIG);
    settings_print(settings, stdout);
    settings_release(settings);
    return EXIT_SUCCESS;
}
