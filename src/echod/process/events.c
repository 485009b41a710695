#include "echod/process/events.h"

#include "echod/admin/health.h"
#include "echod/admin/requests.h"
#include "echod/admin/routes.h"
#include "echod/admin/status.h"
#include "echod/process/reload.h"
#include "echod/process/signals.h"
#include "echod/process/systemd.h"
#include "echod/process/trim.h"
#include "echod/settings/keys.h"

#include <signal.h>
#include <sys/eventfd.h>

/* Each heartbeat feeds systemd's watchdog only if every loop has answered the heartbeat before.
 * With four in a watchdog period, a loop may miss two of them without harm. */
enum { BEATS_PER_WATCHDOG = 4 };

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    int number = signals_read(fd);
    if (number == SIGHUP)
        reload_request(daemon, NULL);
    else if (number && !daemon->stop_signal)
        daemon->stop_signal = number;
    else if (number == SIGTERM || number == SIGINT)
        daemon->is_hurried = true;
}

static void on_thread_ended(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    task_queue_poll(&daemon->reloads);
    task_queue_poll(&daemon->listings);
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
}

static void on_heartbeat(evutil_socket_t fd, short what, void *daemon)
{
    nanos half_beat = systemd_watchdog_timeout() / BEATS_PER_WATCHDOG / 2;
    if (health_longest_stall(daemon) < half_beat)
        status_notify(daemon, "WATCHDOG=1");
}

static void on_trim_timer(evutil_socket_t fd, short what, void *daemon)
{
    trim_if_idle(daemon);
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
           repeat(daemon, &daemon->trim_timer, TRIM_INTERVAL, on_trim_timer);
}

static bool watch(struct daemon *daemon, struct event **event, int fd, event_callback_fn callback)
{
    *event = event_new(daemon->base, fd, EV_READ | EV_PERSIST, callback, daemon);
    return *event && event_add(*event, NULL) == 0;
}

bool events_open(struct daemon *daemon, struct error *error)
{
    int signal_fd = signals_open();
    daemon->ended_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (signal_fd >= 0 && daemon->ended_fd >= 0)
        daemon->base = event_base_new();
    if (daemon->base)
        daemon->alarm = evtimer_new(daemon->base, on_alarm, NULL);
    if (!daemon->alarm || !watch(daemon, &daemon->signal_event, signal_fd, on_signal) ||
        !watch(daemon, &daemon->ended_event, daemon->ended_fd, on_thread_ended) ||
        !start_timers(daemon))
        return fail_errno(error, "cannot set up the main thread's events");

    task_queue_init(&daemon->reloads, "echod-reload", daemon->ended_fd);
    task_queue_init(&daemon->listings, "echod-clients", daemon->ended_fd);
    daemon->http.server = (struct http_server){ .base = daemon->base,
                                                .answer = routes_answer,
                                                .trusts_proxy = routes_trust_proxy,
                                                .context = daemon };
    http_open(&daemon->http);

    const char *path = daemon->listener_set->settings->control_socket;
    struct error cause = { 0 };
    daemon->control =
        path ? control_open(daemon->base, path, requests_handle, daemon, &cause) : NULL;
    return !cause.count ||
           fail_at(error, PLACE_OF(&daemon->listener_set->settings->top, "control_socket"), &cause);
}

void events_close(struct daemon *daemon)
{
    control_close(daemon->control);
    http_close(&daemon->http);
    struct event *events[] = { daemon->signal_event, daemon->ended_event, daemon->alarm,
                               daemon->heartbeat, daemon->trim_timer };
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
    return event_base_loop(daemon->base, flags) == 0;
}
