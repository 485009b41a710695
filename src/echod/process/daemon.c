#include "echod/process/daemon.h"

#include "echod/admin/health.h"
#include "echod/admin/status.h"
#include "echod/handover/leave.h"
#include "echod/listener/binder.h"
#include "echod/process/descriptor_budget.h"
#include "echod/process/events.h"
#include "echod/process/signals.h"
#include "echod/process/stop.h"
#include "echod/service/services.h"
#include "echod/settings/load.h"
#include "echod/settings/print.h"
#include "echod/settings/rules.h"
#include "echod/threads/boss.h"
#include "echod/threads/worker.h"
#include "lib/base/allocation.h"
#include "lib/base/cgroup.h"
#include "lib/base/descriptors.h"
#include "lib/base/log_queue.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sysexits.h>

static int report(const struct error *error, int status)
{
    log_problems(error);
    return error->out_of_resources ? EXIT_FAILURE : status;
}

/* Whoever collects a JSON log wants the reasons for a failed start as JSON too. */
static void salvage_log_format(const struct settings_source *source)
{
    if (settings_source_is_pipe(source))
        return;
    struct settings *settings = settings_salvage(source, "format", &(struct error){ 0 });
    if (settings)
        log_set_format(settings->log_format);
    settings_release(settings);
}

/* Runs every step of the start whose failure means bad settings, and so exit status 78. */
static bool load(struct daemon *daemon, struct error *error)
{
    struct settings *settings = settings_load(&daemon->source, error);
    if (!settings) {
        salvage_log_format(&daemon->source);
        return false;
    }
    log_set_format(settings->log_format);
    log_set_level(settings->log_level);
    if (!settings->path)
        log_info("no settings file, so using the defaults",
                 field_text("file", daemon->source.path));
    rules_log_warnings(settings);
    daemon->listener_set = listener_set_new(settings, &daemon->keyring, error);
    settings_release(settings);
    return daemon->listener_set && handover_take_sockets(&daemon->inheritance, error) &&
           activated_claim(daemon->listener_set, daemon->inheritance.sockets, error);
}

static unsigned count_workers(const struct settings *settings)
{
    if (settings->worker_threads)
        return (unsigned)settings->worker_threads;
    unsigned cpus = cgroup_usable_cpus();
    return MIN(2 * cpus, WORKERS_MAX);
}

static bool start(struct daemon *daemon, struct http_sockets *http, struct error *error)
{
    struct server *server = &daemon->server;
    struct listener_set *set = daemon->listener_set;
    unsigned bosses = (unsigned)set->settings->boss_threads;
    unsigned workers = count_workers(set->settings);
    if (!server_init(server, workers, error) || !descriptor_budget_check(set, workers, error) ||
        !binder_bind(set, daemon->inheritance.sockets, error) ||
        !listener_set_finish(set, &server->registry, error) ||
        !http_sockets_bind(http, &daemon->http.sockets, set->settings, error))
        return false;
    long capacity = descriptor_budget(set, workers, set->entry_count + http->count, error);
    if (!capacity || !events_open(daemon, error))
        return false;
    server_configure(server, set->settings, capacity);
    server->workers = group_start(&worker_role, workers, server, daemon->ended_fd, error);
    if (server->workers)
        daemon->bosses = group_start(&boss_role, bosses, server, daemon->ended_fd, error);
    return daemon->bosses;
}

static void begin_serving(struct daemon *daemon, struct http_sockets *http)
{
    struct listener_set *set = daemon->listener_set;
    binder_commit(set, daemon->inheritance.sockets);
    /* Inherited connections first, so that new ones cannot take their places. */
    handover_take_connections(&daemon->inheritance, set, &daemon->server);
    handover_clear(&daemon->inheritance);
    bosses_follow(daemon->bosses, set);
    workers_follow(&daemon->server, NULL, set);

    rules_log_unused_keys(set->settings);
    status_log_listeners(daemon);
    http_listen_on(&daemon->http, http);
    log_info("ready", field_number("bosses", set->settings->boss_threads),
             field_number("workers", daemon->server.worker_count),
             field_text("backend", event_base_get_method(daemon->base)));
    status_notify(daemon, "READY=1");
}

/* For when another thread still runs, and uses what a normal exit would free. */
static void exit_at_once(int status)
{
    log_queue_finish();
    _Exit(status);
}

static int serve(struct daemon *daemon, struct http_sockets *http)
{
    begin_serving(daemon, http);
    while (!daemon->stop_signal && !health_has_failed(daemon) && events_wait(daemon, NEVER))
        continue;

    bool was_asked = daemon->stop_signal;
    bool loops_have_ended = stop(daemon);
    int status = was_asked && !daemon->has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!loops_have_ended || !task_queue_close(&daemon->listings)) {
        log_warning("stopped without a thread that does not answer");
        exit_at_once(status);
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
}

static int start_and_serve(struct daemon *daemon)
{
    struct error error = { 0 };
    if (!log_queue_start(&error))
        return report(&error, EXIT_FAILURE);
    if (!load(daemon, &error))
        return report(&error, EX_CONFIG);
    struct http_sockets http = { 0 };
    int status = start(daemon, &http, &error) ? serve(daemon, &http) : report(&error, EXIT_FAILURE);
    http_sockets_clear(&http);
    return status;
}

int daemon_run(const struct settings_source *source)
{
    signals_hold();
    descriptors_raise_limit();
    /* Not on the stack, where GCC's AddressSanitizer loses an alignment to cache lines. */
    struct daemon *daemon = calloc_aligned(1, sizeof *daemon);
    if (!daemon) {
        struct error error = { 0 };
        fail_memory(&error);
        return report(&error, EXIT_FAILURE);
    }
    daemon->source = *source;
    daemon->keyring.may_write_files = true;
    daemon->started_at = clock_now();
    int status = start_and_serve(daemon);
    if (!daemon->is_stopping)
        handover_return_sockets(daemon->inheritance.sockets);

    /* A reload that waits for a slow disk must not keep the process alive. */
    bool is_alone = task_queue_close(&daemon->reloads);
    clear(daemon);
    if (daemon->is_stopping)
        log_info("stopped");
    if (!is_alone)
        exit_at_once(status);
    keyring_clear(&daemon->keyring);
    log_queue_finish();
    free(daemon);
    return status;
}

int daemon_check(const struct settings_source *source)
{
    /* The fingerprints of certificates that will never be served would only mislead. */
    log_set_level(LEVEL_WARNING);
    struct error error = { 0 };
    struct keyring keyring = { 0 };
    struct settings *settings = settings_load(source, &error);
    if (settings) {
        rules_log_warnings(settings);
        rules_log_unused_keys(settings);
    }
    struct listener_set *set = settings ? listener_set_new(settings, &keyring, &error) : NULL;
    if (set)
        printf("%s: settings are valid\n", settings->path ? settings->path : "no settings file");
    listener_set_free(set);
    keyring_clear(&keyring);
    settings_release(settings);
    return error.count ? report(&error, EX_CONFIG) : EXIT_SUCCESS;
}

int daemon_print_settings(const struct settings_source *source)
{
    struct error error = { 0 };
    struct settings *settings = settings_load(source, &error);
    for (size_t i = 0; settings && i < settings->listener_count; i++)
        service_for(&settings->listeners[i], &error);
    if (error.count == 0) {
        rules_log_warnings(settings);
        settings_print(settings, stdout);
    }
    settings_release(settings);
    return error.count ? report(&error, EX_CONFIG) : EXIT_SUCCESS;
}
