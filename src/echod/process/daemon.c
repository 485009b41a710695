#include "echod/process/daemon.h"

#include "echod/handover/leave.h"
#include "echod/process/configure.h"
#include "echod/process/events.h"
#include "echod/process/reload.h"
#include "echod/process/signals.h"
#include "echod/process/stop.h"
#include "echod/process/systemd.h"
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
static bool load(struct daemon *daemon, struct configuration *first, struct error *error)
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
    bool is_loaded = configure_load(first, settings, &daemon->keyring, error);
    settings_release(settings);
    return is_loaded &&
           handover_take_sockets(&daemon->inheritance, daemon->server.listener_set, error) &&
           configure_claim(daemon, first, error);
}

static unsigned count_workers(const struct settings *settings)
{
    if (settings->worker_threads)
        return (unsigned)settings->worker_threads;
    unsigned cpus = cgroup_usable_cpus();
    return MIN(2 * cpus, WORKERS_MAX);
}

static bool start(struct daemon *daemon, struct configuration *first, struct error *error)
{
    struct server *server = &daemon->server;
    const struct settings *settings = first->set->settings;
    unsigned bosses = (unsigned)settings->boss_threads;
    unsigned workers = count_workers(settings);
    if (!server_init(server, workers, error) || !configure_bind(daemon, first, error) ||
        !events_open(daemon, settings, error))
        return false;
    server->workers = group_start(&worker_role, workers, server, daemon->news_fd, error);
    if (server->workers)
        server->bosses = group_start(&boss_role, bosses, server, daemon->news_fd, error);
    if (!server->bosses)
        return false;
    configure_commit(daemon, first);
    return true;
}

/* For when another thread still runs, and uses what a normal exit would free. */
static void exit_at_once(int status)
{
    log_queue_finish();
    _Exit(status);
}

static bool await_event(struct daemon *daemon)
{
    return !daemon->stop_signal && !server_has_failed(&daemon->server) &&
           events_wait(daemon, NEVER);
}

static void announce(const struct daemon *daemon)
{
    const struct server *server = &daemon->server;
    log_info("ready", field_number("bosses", server->listener_set->settings->boss_threads),
             field_number("workers", server->worker_count),
             field_text("backend", event_base_get_method(daemon->base)));
    systemd_notify_status(server, false, "READY=1");
}

static int serve(struct daemon *daemon)
{
    while (daemon->changeovers > 0 && await_event(daemon))
        continue;
    announce(daemon);
    while (await_event(daemon))
        continue;

    bool was_asked = daemon->stop_signal;
    bool loops_have_ended = stop_serving(daemon);
    int status = was_asked && !daemon->has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!loops_have_ended) {
        log_warning("stopped without a thread that does not answer");
        exit_at_once(status);
    }
    return status;
}

static void clear(struct daemon *daemon)
{
    group_free(daemon->server.bosses);
    group_free(daemon->server.workers);
    events_close(daemon);
    handover_clear(&daemon->inheritance);
    listener_set_free(daemon->server.listener_set);
    server_clear(&daemon->server);
}

static int start_and_serve(struct daemon *daemon)
{
    struct error error = { 0 };
    /* The first settings replace empty sets, as later ones replace those before. */
    daemon->server.listener_set = calloc(1, sizeof(struct listener_set));
    daemon->admin.http_set = calloc(1, sizeof(struct listener_set));
    if (!daemon->server.listener_set || !daemon->admin.http_set)
        fail_memory(&error);
    if (error.count > 0 || !log_queue_start(&error))
        return report(&error, EXIT_FAILURE);
    struct configuration first = { 0 };
    bool is_loaded = load(daemon, &first, &error);
    if (is_loaded && start(daemon, &first, &error))
        return serve(daemon);
    configuration_clear(&first);
    int status = report(&error, is_loaded ? EXIT_FAILURE : EX_CONFIG);
    handover_return_sockets(daemon->server.listener_set);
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
    daemon->server.started_at = clock_now();
    int status = start_and_serve(daemon);

    /* A reload that waits for a slow disk must not keep the process alive. */
    bool is_alone = reload_close(daemon);
    clear(daemon);
    if (daemon->server.is_stopping)
        log_info("stopped");
    if (!is_alone)
        exit_at_once(status);
    keyring_clear(&daemon->keyring);
    log_queue_finish();
    free(daemon);
    return status;
}
