#include "echoprobe/report/verdict.h"

#include "echoprobe/report/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { EXIT_BAD_PATH = 1, EXIT_NO_CONNECTION = 2 };

/* So many outages of new connections are no single fail-over, however short each is. */
enum { RECURRING_OUTAGES = 3 };

struct judgement {
    const struct evidence *evidence;
    const struct probe_options *options;
    struct problem *verdict;
};

static double percent_of(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

/* The faults. The first that is found is the verdict. */

static void judge_failure(const struct judgement *of)
{
    const struct connection_counts *counts = &of->evidence->connections;
    uint64_t unserved = counts->failed - counts->ended_early - counts->went_silent;
    *of->verdict = of->evidence->failure;
    if (of->verdict->kind != PROBLEM_NONE && of->verdict->kind != PROBLEM_WRONG_BYTE &&
        !of->verdict->is_own && counts->served > 0 && unserved > 0)
        problem_append(of->verdict,
                       "; %" PRIu64 " of %" PRIu64 " connections failed while the others echoed, "
                       "as with a dead backend or a limit on connections",
                       unserved, unserved + counts->served);
}

static void judge_tests(const struct judgement *of)
{
    if (*of->evidence->failed_tests)
        problem_set(of->verdict, PROBLEM_VERDICT, "the path failed: %s",
                    of->evidence->failed_tests);
}

static void judge_doubt(const struct judgement *of)
{
    *of->verdict = of->evidence->doubt;
}

static void judge_closed_ports(const struct judgement *of)
{
    const struct port_findings *ports = &of->evidence->ports;
    if (ports->missing > 0)
        problem_set(of->verdict, of->options->blocked.count ? PROBLEM_THRESHOLD : PROBLEM_VERDICT,
                    "%zu of %zu ports did not echo", ports->missing, ports->wanted);
}

/* Without a set pace, a dead connection sends few messages, so their share would hide it. Over UDP
 * and with no --max-loss, the lost messages say more. */
static void judge_silent_connections(const struct judgement *of)
{
    const struct evidence *evidence = of->evidence;
    const struct connection_counts *counts = &evidence->connections;
    double limit = of->options->max_loss;
    uint64_t silent = counts->never_served + counts->went_silent;
    bool is_unserved =
        counts->never_served > 0 &&
        (!uses_datagrams(of->options) || (limit <= 0 && evidence_loss_percent(evidence) == 0));
    if (counts->served == 0)
        return;
    if (is_unserved)
        problem_set(of->verdict, PROBLEM_SILENCE,
                    "%" PRIu64 " of %" PRIu64 " connections opened, but did not echo within %g s, "
                    "as with a dead backend or a limit on connections",
                    counts->never_served, evidence->opened, clock_seconds(of->options->timeout));
    else if (limit > 0 && percent_of(silent, evidence->opened) > limit)
        problem_set(of->verdict, PROBLEM_SILENCE,
                    "%" PRIu64 " of %" PRIu64 " connections were silent at the end, which is above "
                    "--max-loss %g",
                    silent, evidence->opened, limit);
}

static bool looks_like_rate_limit(const struct message_counts *counts)
{
    enum { LEAST_OF_EACH = 3 };
    /* Messages on several connections may pass each other by this much. */
    const nanos disorder = 5 * MILLISECOND;
    const struct first_second *first = &counts->first_second;
    bool has_later = counts->sent > first->returned + first->lost;
    bool has_died =
        has_later && counts->sending_time > 2 * SECOND && counts->returned == first->returned;
    return first->returned >= LEAST_OF_EACH && first->lost >= LEAST_OF_EACH && !has_died &&
           first->last_returned_due <= first->first_lost_due + disorder;
}

static void explain_datagram_loss(const struct evidence *evidence, struct problem *verdict)
{
    if (evidence_own_losses(evidence) > 0)
        problem_append(verdict,
                       "; echoprobe's own receive buffer dropped %" PRIu64
                       " of them, so raise net.core.rmem_max",
                       evidence_own_losses(evidence));
    else if (evidence->drops.discarded > 0)
        problem_append(verdict,
                       "; %" PRIu32 " replies came, but the kernel discarded them, as for a wrong "
                       "checksum",
                       evidence->drops.discarded);
    else if (looks_like_rate_limit(&evidence->messages))
        problem_append(verdict, "; the answers stopped within the first second, as if for a limit "
                                "such as echod's udp_rate");
}

static void explain_stream_loss(const struct judgement *of)
{
    const struct first_timeout *first = &of->evidence->messages.first_timeout;
    if (first->silent_for < of->options->timeout / 2)
        problem_append(of->verdict,
                       "; the echo was still coming, at offset %" PRIu64
                       ", so the link is too slow for this --timeout",
                       first->offset);
    else
        problem_append(of->verdict, "; the echo stalled at offset %" PRIu64, first->offset);
    problem_set_offset(of->verdict, first->offset);
}

static void judge_loss(const struct judgement *of)
{
    const struct message_counts *counts = &of->evidence->messages;
    double loss = evidence_loss_percent(of->evidence);
    double limit = of->options->max_loss;
    if (loss <= MAX(limit, 0) && (loss == 0 || of->evidence->has_echo))
        return;
    problem_set(of->verdict, PROBLEM_SILENCE,
                "%" PRIu64 " of %" PRIu64 " messages timed out after %g s",
                counts->lost + counts->late, counts->sent, clock_seconds(of->options->timeout));
    if (limit >= 0 && loss > limit)
        problem_append(of->verdict, ", which is above --max-loss %g", limit);
    else if (limit >= 0)
        problem_append(of->verdict, ", and a run with no echo never passes");
    if (uses_datagrams(of->options))
        explain_datagram_loss(of->evidence, of->verdict);
    else
        explain_stream_loss(of);
}

static void judge_lost_pings(const struct judgement *of)
{
    double limit = MAX(of->options->max_loss, 0);
    const struct failure_count *pings = &of->evidence->loaded_ping.messages;
    if (percent_of(pings->failed, pings->tried) <= limit)
        pings = &of->evidence->idle_ping.messages;
    if (percent_of(pings->failed, pings->tried) > limit)
        problem_set(of->verdict, PROBLEM_SILENCE,
                    "%" PRIu64 " of %" PRIu64 " pings to port %ld timed out after %g s",
                    pings->failed, pings->tried, of->options->ping,
                    clock_seconds(of->options->timeout));
}

static void judge_lack_of_echo(const struct judgement *of)
{
    if (of->evidence->has_echo)
        return;
    if (of->evidence->opened > 0)
        problem_set(of->verdict, PROBLEM_SILENCE, "stopped before any echo came back");
    else
        problem_set(of->verdict, PROBLEM_CONNECT, "stopped before a connection was open");
}

/* Something is always in flight, so only a wait that is far beyond the usual counts. */
static void judge_unanswered(const struct judgement *of)
{
    const struct evidence *evidence = of->evidence;
    nanos slowest = evidence->slowest_echo;
    for (enum link_step step = 0; step < STEP_OPEN; step++)
        slowest = MAX(slowest, evidence->step_times[step].max);
    if (evidence->longest_unanswered > MAX(SECOND, 4 * slowest))
        problem_set(of->verdict, PROBLEM_SILENCE,
                    "the path had gone silent: at the interruption, echoprobe had waited %.1f s "
                    "for an answer, and %" PRIu64 " messages were unanswered",
                    clock_seconds(evidence->longest_unanswered), evidence->unanswered);
}

static void judge_repeats(const struct judgement *of)
{
    if (of->evidence->messages.repeated > 0)
        problem_set(of->verdict, PROBLEM_BROKEN, "%" PRIu64 " datagrams came back twice",
                    of->evidence->messages.repeated);
}

static void judge_any_outage(const struct judgement *of)
{
    const struct outage_findings *outages = &of->evidence->outages;
    const struct probe_options *options = of->options;
    if (outages->count > 0 && options->max_outage == UNSET && options->max_loss < 0 &&
        options->max_dropped == UNSET)
        problem_set(of->verdict, PROBLEM_VERDICT, "%" PRIu64 " outage%s, the longest of %.3f s",
                    outages->count, outages->count == 1 ? "" : "s",
                    clock_seconds(outages->longest));
}

static void judge_black_hole(const struct judgement *of)
{
    if (of->evidence->mtu.is_black_hole)
        problem_set(of->verdict, PROBLEM_VERDICT,
                    "packets of over %zu bytes vanish with no ICMP error, as in an MTU black hole",
                    of->evidence->mtu.path_mtu);
}

/* The thresholds and expectations. Each that is missed is added to the verdict. */

PRINTF_LIKE(2, 3) static void miss(const struct judgement *of, const char *format, ...)
{
    char text[sizeof of->verdict->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (of->verdict->kind == PROBLEM_NONE)
        problem_set(of->verdict, PROBLEM_THRESHOLD, "%s", text);
    else
        problem_append(of->verdict, "; %s", text);
}

static void judge_latency(const struct judgement *of)
{
    const struct histogram *latency =
        of->options->ping ? &of->evidence->loaded_ping.latency : &of->evidence->messages.latency;
    double limit = of->options->max_p99;
    if (limit < 0)
        return;
    double p99 = latency->count ? milliseconds((double)histogram_percentile(latency, 99)) : 0;
    if (latency->count == 0)
        miss(of, "no round trip was measured for --max-p99 %g", limit);
    else if (p99 > limit)
        miss(of, "the 99th percentile%s is %.3f ms, which is above --max-p99 %g",
             of->options->ping ? " of the ping under load" : "", p99, limit);
}

static void judge_rate(const struct judgement *of)
{
    if (of->evidence->messages_per_second < of->options->min_rate)
        miss(of, "the rate is %.1f messages a second, which is below --min-rate %g",
             of->evidence->messages_per_second, of->options->min_rate);
}

static void judge_failure_count(const struct judgement *of, struct failure_count count,
                                const char *what)
{
    if (percent_of(count.failed, count.tried) > of->options->max_loss)
        miss(of, "%" PRIu64 " of %" PRIu64 " %s failed, which is above --max-loss %g", count.failed,
             count.tried, what, of->options->max_loss);
}

static void judge_outages(const struct judgement *of)
{
    const struct outage_findings *outages = &of->evidence->outages;
    const struct probe_options *options = of->options;
    if (options->max_outage != UNSET && outages->longest > options->max_outage)
        miss(of, "the longest outage is %.3f s, which is above --max-outage %g",
             clock_seconds(outages->longest), clock_seconds(options->max_outage));
    if (options->max_dropped != UNSET && outages->dropped > (uint64_t)options->max_dropped)
        miss(of, "%" PRIu64 " open connections were cut, which is above --max-dropped %ld",
             outages->dropped, options->max_dropped);
    if (options->max_loss >= 0) {
        judge_failure_count(of, outages->new_connections, "new connections");
        judge_failure_count(of, outages->messages, "messages");
    } else if (outages->count_on_new >= RECURRING_OUTAGES) {
        miss(of,
             "%" PRIu64 " of %" PRIu64 " new connections failed, in %" PRIu64
             " outages, as with a dead backend or a lossy path; --max-loss allows a share",
             outages->new_connections.failed, outages->new_connections.tried,
             outages->count_on_new);
    }
    /* With --max-loss alone, the share says how much of an outage is acceptable. */
    if (outages->has_not_ended && of->verdict->kind == PROBLEM_NONE &&
        (options->max_outage != UNSET || options->max_loss < 0))
        problem_set(of->verdict, PROBLEM_UNCLEAR,
                    "cannot tell how long the last outage is, since it had not ended");
}

static void judge_greetings(const struct judgement *of)
{
    const struct evidence *evidence = of->evidence;
    const char *pattern = of->options->expect_greeting;
    uint64_t count = evidence->step_times[STEP_GREETING].count;
    if (pattern && count == 0)
        miss(of, "no greeting came for --expect-greeting");
    else if (evidence->unexpected_greetings > 0)
        miss(of,
             "%" PRIu64 " of %" PRIu64
             " greetings do not match --expect-greeting \"%.80s\", such as "
             "\"%.200s\"",
             evidence->unexpected_greetings, count, pattern, evidence->unexpected_greeting);
}

static const json_t *find_instance(const json_t *instances, const char *name)
{
    for (size_t i = 0; i < json_array_size(instances); i++)
        if (strcmp(text_at(json_array_get(instances, i), "name"), name) == 0)
            return json_array_get(instances, i);
    return NULL;
}

static bool has_share(const struct expected_shares *shares, const char *name)
{
    for (size_t i = 0; i < shares->count; i++)
        if (shares->items[i].percent > 0 && strcmp(shares->items[i].instance, name) == 0)
            return true;
    return false;
}

/* Who is missing or unlisted comes first, since that skews the other shares. */
static void judge_shares(const struct judgement *of)
{
    const struct expected_shares *shares = &of->options->expect_share;
    if (shares->count == 0)
        return;
    const struct expected_share *end = shares->items + shares->count;
    const json_t *instances = of->evidence->instances;
    for (const struct expected_share *each = shares->items; each < end; each++)
        if (each->percent > 0 &&
            number_at(find_instance(instances, each->instance), "connections") == 0)
            miss(of, "%.80s served no connection, though --expect-share lists it", each->instance);
    for (size_t i = 0; i < json_array_size(instances); i++)
        if (!has_share(shares, text_at(json_array_get(instances, i), "name")))
            miss(of, "%.80s answered, though --expect-share gives it no share",
                 text_at(json_array_get(instances, i), "name"));
    for (const struct expected_share *each = shares->items; each < end; each++) {
        double percent = number_at(find_instance(instances, each->instance), "percent");
        if (each->percent > 0 && percent > 0 &&
            fabs(percent - each->percent) > of->options->tolerance + 1e-9)
            miss(of, "%.80s has %.1f%% and not %.1f%%, which is beyond --tolerance %g",
                 each->instance, percent, each->percent, of->options->tolerance);
    }
}

static void judge_leaks(const struct judgement *of)
{
    const struct port_findings *ports = &of->evidence->ports;
    if (ports->leaks > 0)
        miss(of, "%zu of the ports in --blocked %s not blocked: %s", ports->leaks,
             ports->leaks == 1 ? "is" : "are", ports->leaks_text);
}

static void judge_mtu(const struct judgement *of)
{
    const struct mtu_findings *mtu = &of->evidence->mtu;
    if (mtu->path_mtu == 0 && of->options->min_mtu > 0)
        miss(of, "no path MTU was found for --min-mtu %ld", of->options->min_mtu);
    else if ((long)mtu->path_mtu < of->options->min_mtu)
        miss(of, "the path MTU %s %zu, which is below --min-mtu %ld",
             mtu->is_lower_bound ? "can be shown only up to" : "is", mtu->path_mtu,
             of->options->min_mtu);
}

typedef void rule(const struct judgement *);

struct problem verdict_reach(const struct evidence *evidence, const struct probe_options *options)
{
    static rule *const faults[] = { judge_failure,
                                    judge_tests,
                                    judge_doubt,
                                    judge_closed_ports,
                                    judge_silent_connections,
                                    judge_loss,
                                    judge_lost_pings,
                                    judge_lack_of_echo,
                                    judge_unanswered,
                                    judge_repeats,
                                    judge_any_outage,
                                    judge_black_hole };
    static rule *const thresholds[] = { judge_greetings, judge_latency, judge_rate, judge_outages,
                                        judge_shares,    judge_leaks,   judge_mtu };
    struct problem verdict = { 0 };
    const struct judgement judgement = { evidence, options, &verdict };
    for (size_t i = 0; i < COUNT_OF(faults) && verdict.kind == PROBLEM_NONE; i++)
        faults[i](&judgement);
    /* Where nothing has opened, that is all there is to say. */
    if (evidence->opened == 0 && problem_is_in_opening(&verdict))
        return verdict;
    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        thresholds[i](&judgement);
    return verdict;
}

int verdict_exit_status(const struct problem *verdict)
{
    if (verdict->kind == PROBLEM_NONE)
        return EXIT_SUCCESS;
    return problem_is_in_opening(verdict) ? EXIT_NO_CONNECTION : EXIT_BAD_PATH;
}
