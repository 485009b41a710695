#include "echod/process/events.h"

#include "echod/process/reload.h"
#include "echod/process/signals.h"
#include "echod/process/systemd.h"

#include <signal.h>
#include <sys/eventfd.h>

/* Each heartbeat feeds systemd's watchdog only if every loop has answered the heartbeat before.
 * With four in a watchdog period, a loop may miss two of them without harm. */
enum { BEATS_PER_WATCHDOG = 4 };

#define TICK_INTERVAL (2 * SECOND)

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    int number = signals_read(fd);
    if (number == SIGHUP)
        reload_request(daemon, NULL, NULL);
    else if (number && !daemon->stop_signal)
        daemon->stop_signal = number;
    else if (number == SIGTERM || number == SIGINT)
        daemon->is_hurried = true;
}

static void on_news(evutil_socket_t fd, short what, void *context)
{
    eventfd_read(fd, &(eventfd_t){ 0 });
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
}

static void on_heartbeat(evutil_socket_t fd, short what, void *context)
{
    const struct daemon *daemon = context;
    nanos half_beat = systemd_watchdog_timeout() / BEATS_PER_WATCHDOG / 2;
    if (server_longest_stall(&daemon->server) < half_beat)
        systemd_notify_status(&daemon->server, daemon->reloads.has_last_failed, "WATCHDOG=1");
}

/* malloc alone would keep a burst's peak for ever. But trimming locks the workers' heaps, so it
 * waits until no connection is open. */
static void on_tick(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    struct server *server = &daemon->server;
    if (memory_is_tight(&server->memory))
        listener_set_forget_tls_sessions(server->listener_set);
    uint64_t work = server->last_client_id + server->reloads_succeeded + server->reloads_failed;
    if (work == daemon->work_at_last_trim || server->admission.open > 0)
        return;
    daemon->work_at_last_trim = work;
    memory_trim(&server->memory);
    log_debug("memory trimmed");
}

static bool repeat(struct daemon *daemon, struct event **event, nanos span,
                   event_callback_fn callback)
{
    const struct timeval interval = clock_timeval(span);
    *event = event_new(daemon->base, -1, EV_PERSIST, callback, daemon);
    return *event && event_add(*event, &interval) == 0;
}

static bool start_timers(struct daemon *daemon)
{
    nanos beat = systemd_watchdog_timeout() / BEATS_PER_WATCHDOG;
    return (!beat || repeat(daemon, &daemon->heartbeat, beat, on_heartbeat)) &&
           repeat(daemon, &daemon->tick, TICK_INTERVAL, on_tick);
}

static bool watch(struct daemon *daemon, struct event **event, int fd, event_callback_fn callback)
{
    *event = event_new(daemon->base, fd, EV_READ | EV_PERSIST, callback, daemon);
    return *event && event_add(*event, NULL) == 0;
}

bool events_open(struct daemon *daemon, const struct settings *settings, struct error *error)
{
    int signal_fd = signals_open();
    daemon->news_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (signal_fd >= 0 && daemon->news_fd >= 0)
        daemon->base = event_base_new();
    if (daemon->base)
        daemon->alarm = evtimer_new(daemon->base, on_alarm, NULL);
    if (!daemon->alarm || !watch(daemon, &daemon->signal_event, signal_fd, on_signal) ||
        !watch(daemon, &daemon->news_event, daemon->news_fd, on_news) || !start_timers(daemon))
        return fail_errno(error, "cannot set up the main thread's events");

    daemon->admin.server = &daemon->server;
    daemon->admin.reload = reload_request;
    daemon->admin.context = daemon;
    return admin_open(&daemon->admin, daemon->base, settings, error);
}

void events_close(struct daemon *daemon)
{
    admin_close(&daemon->admin);
    struct event *events[] = { daemon->signal_event, daemon->news_event, daemon->alarm,
                               daemon->heartbeat, daemon->tick };
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (daemon->base)
        event_base_free(daemon->base);
}

bool events_wait(struct daemon *daemon, nanos deadline)
{
    int flags = EVLOOP_ONCE;
    if (deadline != NEVER) {
        nanos left = deadline - clock_now();
        if (left <= 0)
            return false;
        /* If the timer cannot be set, waiting could miss the deadline, so the caller polls. */
        const struct timeval timeout = clock_timeval(left);
        if (evtimer_add(daemon->alarm, &timeout) < 0)
            flags |= EVLOOP_NONBLOCK;
    }
    bool has_waited = event_base_loop(daemon->base, flags) == 0;
    group_finish_calls(daemon->server.bosses);
    group_finish_calls(daemon->server.workers);
    reload_advance(daemon);
    return has_waited;
}
