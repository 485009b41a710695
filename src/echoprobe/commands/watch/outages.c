#include "echoprobe/commands/watch/outages.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

/* The result lists no more than this, so that memory stays flat for days. */
enum { LISTED_MAX = 1000 };

static const char *name_affected(const struct outages *outages)
{
    if (!outages->has_hit[LANE_OPEN])
        return "new";
    return outages->has_hit[LANE_NEW] ? "both" : "open";
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

/* `greeting` is NULL for an outage that the run did not see to its end. */
static void end_outage(struct outages *outages, nanos ended_at, const char *greeting)
{
    const struct beat *first = &outages->first_beat;
    const struct symptom *symptom = &first->symptom;
    nanos length = ended_at - first->at;
    outages->is_under_way = false;
    outages->longest = MAX(outages->longest, length);
    outages->total += length;

    char time[sizeof "2026-12-25T09:30:00Z"] = "";
    strftime(time, sizeof time, "%FT%TZ", gmtime_r(&outages->started_on, &(struct tm){ 0 }));
    json_t *event = json_pack(
        "{sfsssfsssssssbss*ss*}", "start_seconds", clock_seconds(first->real_at), "start_time",
        time, "seconds", clock_seconds(length), "kind",
        problem_name(symptom->kind ? symptom->kind : PROBLEM_SILENCE), "affected",
        name_affected(outages), "detail", symptom->kind ? symptom->text : "no echo came in time",
        "ended", greeting != NULL, "greeting_before",
        unless_empty(*symptom->greeting ? symptom->greeting : outages->last_greeting),
        "greeting_after", greeting ? unless_empty(greeting) : NULL);
    if (++outages->count <= LISTED_MAX)
        json_array_append(json_object_get(outages->run->result, "outages"), event);
    report_event(outages->run, "outage", event);
    json_decref(event);
}

void outages_take_beat(struct outages *outages, const struct beat *beat, nanos now)
{
    bool has_all_echoes = beat_has_all_echoes(beat);
    if (!outages->is_under_way && (!has_all_echoes || beat->follows_loss)) {
        outages->is_under_way = true;
        outages->first_beat = *beat;
        outages->started_on = time(NULL) - (time_t)((now - beat->at) / SECOND);
        memset(outages->has_hit, 0, sizeof outages->has_hit);
    }
    outages->has_hit[LANE_OPEN] |= beat->awaited[LANE_OPEN] > 0 || beat->follows_loss;
    outages->has_hit[LANE_NEW] |= beat->awaited[LANE_NEW] > 0;
    if (!has_all_echoes) {
        outages->last_failed_at = beat->at;
        return;
    }
    if (outages->is_under_way)
        end_outage(outages, beat->last_echo_at, beat->greeting);
    memcpy(outages->last_greeting, beat->greeting, sizeof beat->greeting);
}

void outages_finish(struct outages *outages)
{
    struct run *run = outages->run;
    nanos limit = run->options->max_outage;
    bool has_not_ended = outages->is_under_way;
    if (has_not_ended)
        end_outage(outages, outages->last_failed_at, NULL);
    report_count(run, "outage_count", outages->count);
    report_number(run, "outage_seconds", clock_seconds(outages->total));
    report_number(run, "longest_outage_seconds", clock_seconds(outages->longest));

    if (outages->count == 0 || run->problem.kind != PROBLEM_NONE)
        return;
    if (limit == UNSET)
        problem_set(&run->problem, PROBLEM_VERDICT, "%" PRIu64 " outage%s, the longest of %.3f s",
                    outages->count, outages->count == 1 ? "" : "s",
                    clock_seconds(outages->longest));
    else if (outages->longest > limit)
        report_threshold(run, "the longest outage is %.3f s, which is above --max-outage %g",
                         clock_seconds(outages->longest), clock_seconds(limit));
    else if (has_not_ended)
        problem_set(&run->problem, PROBLEM_UNCLEAR,
                    "cannot tell whether the last outage is within --max-outage, since it had not "
                    "ended");
}
