#include "echoprobe/commands/watch/backends.h"

#include "echoprobe/commands/watch/outages.h"

/* An instance without an open connection is heard only when a new one reaches it. A random balancer
 * hardly ever passes it over for so many ticks for each instance. */
enum { PATIENCE_TICKS = 10, INSTANCES_MAX = 1000 };

static void report_change(struct backends *backends, const char *name, bool answers, nanos at)
{
    if (backends->run->evidence.timeline)
        timeline_mark(backends->run->evidence.timeline, MARK_BACKEND, at);
    report_event(backends->run->report, "backend_changed",
                 ++backends->change_count <= EVENTS_LISTED_MAX ? "backend_changes" : NULL,
                 json_pack("{sssbsfso}", "instance", name, "answers", answers, "start_seconds",
                           clock_seconds(at - backends->run->began_at), "start_time",
                           report_time(clock_now() - at)));
}

void backends_note_echo(struct backends *backends, const char *greeting, uint64_t tick)
{
    const char *name = INSTANCE_OF(greeting);
    nanos now = clock_now();
    if (!backends->heard)
        backends->heard = json_object();
    if (!json_object_get(backends->heard, name)) {
        if (json_object_size(backends->heard) == INSTANCES_MAX)
            return;
        report_change(backends, name, true, now);
    }
    json_object_set_new(backends->heard, name,
                        json_pack("[II]", (json_int_t)now, (json_int_t)tick));
}

void backends_expire(struct backends *backends, uint64_t tick)
{
    uint64_t patience = PATIENCE_TICKS * json_object_size(backends->heard);
    const char *name;
    json_t *last;
    void *next;
    json_object_foreach_safe (backends->heard, next, name, last) {
        nanos heard_at = json_integer_value(json_array_get(last, 0));
        uint64_t heard_tick = (uint64_t)json_integer_value(json_array_get(last, 1));
        if (tick > heard_tick + patience &&
            clock_now() > heard_at + backends->run->options->timeout) {
            report_change(backends, name, false, heard_at);
            json_object_del(backends->heard, name);
        }
    }
}

void backends_clear(struct backends *backends)
{
    json_decref(backends->heard);
}
