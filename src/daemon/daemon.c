#include "daemon/daemon.h"

#include "accept/binder.h"
#include "accept/boss.h"
#include "base/cpus.h"
#include "base/log.h"
#include "daemon/budget.h"
#include "daemon/signals.h"
#include "echo/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sysexits.h>
#include <unistd.h>

/* A stuck thread must not keep the process from ending. */
#define ABORT_PATIENCE SECOND

enum { WORKERS_MAX = 1024 };

struct daemon {
    struct settings *settings;
    struct self_signed self_signed;
    struct roster *roster;
    struct service service;
    struct group *bosses;
    unsigned worker_count;

    struct event_base *base;
    int signal_fd;
    int ended_fd;
    struct event *signal_event;
    struct event *ended_event;
    struct event *alarm;
    int stop_signal;
    bool is_hurried;
};

static int report(const struct error *error, int status)
{
    log_problems(error);
    return error->out_of_resources ? EXIT_FAILURE : status;
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    int number = signals_read(fd);
    if (number == SIGHUP || number == SIGUSR2)
        log_warning("signal ignored signal=%s", sigabbrev_np(number));
    else if (number && daemon->stop_signal)
        daemon->is_hurried = true;
    else if (number)
        daemon->stop_signal = number;
}

static void on_loop_ended(evutil_socket_t fd, short what, void *context)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
}

static bool open_events(struct daemon *daemon, struct error *error)
{
    daemon->signal_fd = signals_open();
    daemon->ended_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (daemon->signal_fd >= 0 && daemon->ended_fd >= 0)
        daemon->base = event_base_new();
    if (daemon->base) {
        daemon->signal_event =
            event_new(daemon->base, daemon->signal_fd, EV_READ | EV_PERSIST, on_signal, daemon);
        daemon->ended_event =
            event_new(daemon->base, daemon->ended_fd, EV_READ | EV_PERSIST, on_loop_ended, NULL);
        daemon->alarm = evtimer_new(daemon->base, on_alarm, NULL);
    }
    return (daemon->signal_event && daemon->ended_event && daemon->alarm &&
            event_add(daemon->signal_event, NULL) == 0 &&
            event_add(daemon->ended_event, NULL) == 0) ||
           fail_errno(error, "cannot set up the main thread's events");
}

static bool load(struct daemon *daemon, const struct settings_source *source, struct error *error)
{
    daemon->settings = settings_load(source, error);
    if (!daemon->settings)
        return false;
    log_set_level(daemon->settings->log_level);
    daemon->roster = roster_new(daemon->settings, &daemon->self_signed, error);
    return daemon->roster;
}

static bool start(struct daemon *daemon, struct error *error)
{
    const struct settings *settings = daemon->settings;
    struct service *service = &daemon->service;
    unsigned bosses = (unsigned)settings->boss_threads;
    unsigned workers = (unsigned)settings->worker_threads;
    if (workers == 0) {
        unsigned cpus = cpus_usable();
        workers = MIN(2 * cpus, WORKERS_MAX);
    }
    daemon->worker_count = workers;

    budget_raise_limit();
    if (!binder_bind(daemon->roster, error))
        return false;
    long capacity = budget_connections(bosses, workers, daemon->roster->entry_count, error);
    if (!capacity || !open_events(daemon, error))
        return false;
    admission_set_limits(&service->admission, settings, capacity);
    chooser_init(&service->chooser, workers);
    service->workers = group_start(&worker_role, workers, service, daemon->ended_fd, error);
    if (service->workers)
        daemon->bosses = group_start(&boss_role, bosses, service, daemon->ended_fd, error);
    if (daemon->bosses)
        bosses_follow(daemon->bosses, daemon->roster);
    return daemon->bosses;
}

static void announce(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->roster->entry_count; i++) {
        const struct roster_entry *entry = &daemon->roster->entries[i];
        log_info("listening name=%s protocol=tcp address=%s%s", QUOTED(entry->profile->name),
                 ADDRESS_TEXT(&entry->endpoint->address), entry->profile->tls ? " ssl=true" : "");
    }
    log_info("ready bosses=%ld workers=%u backend=%s", daemon->settings->boss_threads,
             daemon->worker_count, event_base_get_method(daemon->base));
}

static bool has_failed(const struct daemon *daemon)
{
    return group_has_failed(daemon->bosses) || group_has_failed(daemon->service.workers);
}

/* Signals are heard meanwhile. False: time ran out, or a second signal came. */
static bool await_group(struct daemon *daemon, struct group *group, enum loop_phase phase,
                        nanos deadline)
{
    group_advance(group, phase);
    while (!group_has_ended(group)) {
        const struct timeval left = clock_timeval(deadline - clock_now());
        if (clock_now() >= deadline || (daemon->is_hurried && phase == PHASE_DRAINING) ||
            evtimer_add(daemon->alarm, &left) < 0 || event_base_loop(daemon->base, EVLOOP_ONCE))
            return false;
    }
    return true;
}

static bool drain(struct daemon *daemon)
{
    const struct settings *settings = daemon->settings;
    nanos deadline = clock_now() + settings->shutdown_timeout;
    daemon->service.quiet_period = settings->shutdown_quiet_period < settings->shutdown_timeout
                                       ? settings->shutdown_quiet_period
                                       : NEVER;
    /* Bosses first, so that nothing reaches a worker after it has begun to drain. */
    if (!await_group(daemon, daemon->bosses, PHASE_DRAINING, deadline))
        return false;
    for (size_t i = 0; i < daemon->roster->entry_count; i++)
        endpoint_close(daemon->roster->entries[i].endpoint);
    return await_group(daemon, daemon->service.workers, PHASE_DRAINING, deadline);
}

static bool cut_short(struct daemon *daemon)
{
    log_info("closing the remaining connections cause=%s connections=%ld",
             daemon->is_hurried ? "signal" : "shutdown_timeout",
             (long)daemon->service.admission.open);
    nanos deadline = clock_now() + ABORT_PATIENCE;
    return await_group(daemon, daemon->bosses, PHASE_ABORTING, deadline) &&
           await_group(daemon, daemon->service.workers, PHASE_ABORTING, deadline);
}

static int serve(struct daemon *daemon)
{
    announce(daemon);
    while (!daemon->stop_signal && !has_failed(daemon) &&
           event_base_loop(daemon->base, EVLOOP_ONCE) == 0)
        continue;

    bool was_asked = daemon->stop_signal;
    signals_set_backstop(daemon->settings->shutdown_timeout + 2 * ABORT_PATIENCE, was_asked);
    log_info("stopping signal=%s connections=%ld",
             was_asked ? sigabbrev_np(daemon->stop_signal) : "none",
             (long)daemon->service.admission.open);
    bool loops_have_ended = drain(daemon) || cut_short(daemon);
    int status = was_asked && !has_failed(daemon) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!loops_have_ended) {
        log_warning("stopped without a thread that does not answer");
        _Exit(status);
    }
    log_info("stopped");
    return status;
}

static void clear(struct daemon *daemon)
{
    group_free(daemon->bosses);
    group_free(daemon->service.workers);
    struct event *events[] = { daemon->signal_event, daemon->ended_event, daemon->alarm };
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (daemon->base)
        event_base_free(daemon->base);
    roster_free(daemon->roster);
    self_signed_clear(&daemon->self_signed);
    settings_release(daemon->settings);
}

int daemon_run(const struct settings_source *source)
{
    signals_hold();
    struct daemon daemon = { 0 };
    struct error error = { 0 };
    int status;
    if (!load(&daemon, source, &error))
        status = report(&error, EX_CONFIG);
    else if (!start(&daemon, &error))
        status = report(&error, EXIT_FAILURE);
    else
        status = serve(&daemon);
    clear(&daemon);
    return status;
}

int daemon_check(const struct settings_source *source)
{
    /* The fingerprints of certificates that will never be served would only mislead. */
    log_set_level(LEVEL_WARNING);
    struct error error = { 0 };
    struct daemon daemon = { .settings = settings_load(source, &error) };
    if (daemon.settings)
        daemon.roster = roster_new(daemon.settings, &daemon.self_signed, &error);
    if (daemon.roster)
        printf("%s: settings are valid\n",
               daemon.settings->path ? daemon.settings->path : "no settings file");
    clear(&daemon);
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
