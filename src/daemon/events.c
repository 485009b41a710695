#include "daemon/events.h"

#include "daemon/reload.h"
#include "daemon/routes.h"
#include "daemon/signals.h"
#include "daemon/status.h"
#include "daemon/systemd.h"
#include "daemon/trim.h"
#include "settings/place.h"

#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

/* A feed follows a pulse by one beat, so a loop may miss two before the watchdog trips. */
enum { BEATS_PER_WATCHDOG = 4 };

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct daemon *daemon = context;
    int number = signals_read(fd);
    if (number == SIGHUP)
        reload(daemon, &(struct error){ 0 });
    else if (number && !daemon->stop_signal)
        daemon->stop_signal = number;
    else if (number == SIGTERM || number == SIGINT)
        daemon->is_hurried = true;
}

static bool on_request(void *context, const char *request, struct evbuffer *answer)
{
    struct daemon *daemon = context;
    struct error error = { 0 };
    if (strcmp(request, "status") == 0)
        status_write(daemon, answer);
    else if (strcmp(request, "reload") != 0)
        fail(&error, "unknown request; use reload or status");
    else if (reload(daemon, &error))
        evbuffer_add_printf(answer, "reloaded\n");
    else
        fail(&error, "reload failed; the old settings stay");
    evbuffer_add(answer, error.text, error.length);
    return error.count == 0;
}

static void on_loop_ended(evutil_socket_t fd, short what, void *context)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}

static void on_alarm(evutil_socket_t fd, short what, void *context)
{
}

nanos events_longest_stall(const struct daemon *daemon)
{
    nanos bosses = group_check_pulse(daemon->bosses);
    nanos workers = group_check_pulse(daemon->server.workers);
    return MAX(bosses, workers);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *daemon)
{
    nanos half_beat = systemd_watchdog_timeout() / BEATS_PER_WATCHDOG / 2;
    if (events_longest_stall(daemon) < half_beat)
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
        !watch(daemon, &daemon->ended_event, daemon->ended_fd, on_loop_ended) ||
        !start_timers(daemon))
        return fail_errno(error, "cannot set up the main thread's events");

    if (daemon->listener_set->settings->metrics_port != NO_NUMBER) {
        daemon->http =
            http_open(daemon->base, daemon->listener_set->settings, routes_answer, daemon, error);
        if (!daemon->http)
            return false;
    }
    const char *path = daemon->listener_set->settings->control_socket;
    struct error cause = { 0 };
    daemon->control = path ? control_open(daemon->base, path, on_request, daemon, &cause) : NULL;
    return !cause.count ||
           fail_at(error, PLACE_OF(&daemon->listener_set->settings->top, "control_socket"), &cause);
}

void events_close(struct daemon *daemon)
{
    control_close(daemon->control);
    http_close(daemon->http);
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
        /* Without an alarm, only the caller's next try keeps the deadline. */
        const struct timeval timeout = clock_timeval(left);
        if (evtimer_add(daemon->alarm, &timeout) < 0)
            flags |= EVLOOP_NONBLOCK;
    }
    return event_base_loop(daemon->base, flags) == 0;
}
