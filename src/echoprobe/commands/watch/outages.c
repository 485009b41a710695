#include "echoprobe/commands/watch/outages.h"

#include <string.h>
#include <sys/param.h>

static const char *name_affected(const struct outages *outages)
{
    if (!outages->has_hit[ON_OPEN])
        return "new";
    return outages->has_hit[ON_NEW] ? "both" : "open";
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static json_t *describe_start(const struct outages *outages)
{
    const struct tick *first = &outages->first_tick;
    const struct symptom *symptom = &first->symptom;
    return json_pack("{sfsossss}", "start_seconds", clock_seconds(first->real_at), "start_time",
                     report_time(clock_now() - outages->run->began_at - first->real_at), "kind",
                     problem_name(symptom->kind ? symptom->kind : PROBLEM_SILENCE), "detail",
                     symptom->kind ? symptom->text : "no echo came in time");
}

void outages_begin(struct outages *outages, const struct tick *tick)
{
    if (outages->is_under_way)
        return;
    outages->is_under_way = true;
    outages->first_tick = *tick;
    outages->last_failed_at = tick->at;
    memset(outages->has_hit, 0, sizeof outages->has_hit);
    report_event(outages->run->report, "outage_start", NULL, describe_start(outages));
}

/* `greeting` is NULL for an outage that the run did not see to its end. */
static void end_outage(struct outages *outages, nanos ended_at, const char *greeting)
{
    struct outage_findings *findings = &outages->run->evidence.outages;
    const char *before = outages->first_tick.symptom.greeting;
    nanos length = ended_at - outages->first_tick.at;
    outages->is_under_way = false;
    findings->total += length;
    findings->longest = MAX(findings->longest, length);
    findings->count_on_new += outages->has_hit[ON_NEW];
    if (outages->run->evidence.timeline)
        timeline_add_outage(
            outages->run->evidence.timeline,
            (struct timed_outage){ outages->run->began_at + outages->first_tick.real_at, length,
                                   greeting != NULL });
    json_t *event = describe_start(outages);
    json_object_update_new(
        event, json_pack("{sfsssbss*ss*}", "seconds", clock_seconds(length), "affected",
                         name_affected(outages), "ended", greeting != NULL, "greeting_before",
                         unless_empty(*before ? before : outages->last_greeting), "greeting_after",
                         greeting ? unless_empty(greeting) : NULL));
    report_event(outages->run->report, "outage",
                 ++findings->count <= EVENTS_LISTED_MAX ? "outages" : NULL, event);
}

static void count_failures(struct failure_count *count, const struct tick *tick,
                           enum connection_age age)
{
    count->tried += (uint64_t)tick->sent[age];
    count->failed += (uint64_t)tick->awaited[age];
}

void outages_take_tick(struct outages *outages, const struct tick *tick)
{
    struct outage_findings *findings = &outages->run->evidence.outages;
    count_failures(&findings->messages, tick, ON_OPEN);
    count_failures(&findings->new_connections, tick, ON_NEW);
    bool has_all_echoes = tick_has_all_echoes(tick);
    if (!has_all_echoes || tick->follows_loss)
        outages_begin(outages, tick);
    outages->has_hit[ON_OPEN] |= tick->awaited[ON_OPEN] > 0 || tick->follows_loss;
    outages->has_hit[ON_NEW] |= tick->awaited[ON_NEW] > 0;
    if (!has_all_echoes) {
        outages->last_failed_at = tick->at;
        return;
    }
    if (outages->is_under_way)
        end_outage(outages, tick->last_echo_at, tick->greeting);
    memcpy(outages->last_greeting, tick->greeting, sizeof tick->greeting);
}

void outages_finish(struct outages *outages)
{
    struct outage_findings *findings = &outages->run->evidence.outages;
    struct report *report = outages->run->report;
    findings->has_not_ended = outages->is_under_way;
    if (findings->has_not_ended)
        end_outage(outages, outages->last_failed_at, NULL);
    report_count(report, "outage_count", findings->count);
    report_number(report, "outage_seconds", clock_seconds(findings->total));
    report_number(report, "longest_outage_seconds", clock_seconds(findings->longest));
    report_count(report, "new_connections", findings->new_connections.tried);
    report_count(report, "new_connections_failed", findings->new_connections.failed);
    report_count(report, "connections_dropped", findings->dropped);
}
