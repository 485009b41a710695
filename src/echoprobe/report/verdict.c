#include "echoprobe/report/verdict.h"

#include <inttypes.h>
#include <sys/param.h>

static bool looks_like_rate_limit(const struct totals *totals)
{
    enum { LEAST_OF_EACH = 3 };
    /* Messages on several connections may pass each other by this much. */
    const nanos disorder = 5 * MILLISECOND;
    const struct first_second *first = &totals->first_second;
    bool has_later = totals->sent > first->returned + first->lost;
    bool has_died =
        has_later && totals->sending_time > 2 * SECOND && totals->returned == first->returned;
    return first->returned >= LEAST_OF_EACH && first->lost >= LEAST_OF_EACH && !has_died &&
           first->last_returned_due <= first->first_lost_due + disorder;
}

static void explain_datagram_loss(struct problem *problem, const struct totals *totals,
                                  const struct probe_options *options)
{
    if (totals->dropped_by_probe > 0)
        problem_append(problem,
                       "; echoprobe's own receive buffer dropped %" PRIu64
                       " of them, so raise net.core.rmem_max",
                       totals->dropped_by_probe);
    else if (looks_like_rate_limit(totals))
        problem_append(problem, "; the answers stopped within the first second, as if for a limit "
                                "such as echod's udp_rate");
    problem->hint = options->dtls ? NULL : "if the server speaks DTLS, add --dtls";
}

static void explain_stream_loss(struct problem *problem, const struct first_timeout *first,
                                const struct probe_options *options)
{
    if (first->silent_for < options->timeout / 2)
        problem_append(problem,
                       "; the echo was still coming, at offset %" PRIu64
                       ", so the link is too slow for this --timeout",
                       first->offset);
    else
        problem_append(problem, "; the echo stalled at offset %" PRIu64, first->offset);
    problem_set_offset(problem, first->offset);
}

static void explain_loss(struct problem *problem, const struct totals *totals,
                         const struct probe_options *options)
{
    problem_set(problem, PROBLEM_SILENCE,
                "%" PRIu64 " of %" PRIu64 " messages timed out after %g s",
                totals->lost + totals->late, totals->sent, clock_seconds(options->timeout));
    if (options->max_loss >= 0)
        problem_append(problem, ", which is above --max-loss %g", options->max_loss);
    if (options->udp)
        explain_datagram_loss(problem, totals, options);
    else
        explain_stream_loss(problem, &totals->first_timeout, options);
}

static void find_problem(struct problem *problem, const struct totals *totals, double loss,
                         const struct probe_options *options)
{
    /* Over UDP, a flow without an echo is a loss like any other. */
    bool lacks_service = totals->never_served > 0 && totals->served > 0 &&
                         (!options->udp || (loss == 0 && options->max_loss <= 0));
    if (totals->problem.kind != PROBLEM_NONE)
        *problem = totals->problem;
    else if (lacks_service)
        problem_set(problem, PROBLEM_SILENCE,
                    "%" PRIu64 " of %" PRIu64 " connections opened, but did not echo within %g s",
                    totals->never_served, totals->connected, clock_seconds(options->timeout));
    else if (loss > MAX(options->max_loss, 0))
        explain_loss(problem, totals, options);
    else if (totals->sent == 0)
        problem_set(problem, totals->connected ? PROBLEM_SILENCE : PROBLEM_CONNECT,
                    "stopped before %s",
                    totals->connected ? "any echo came back" : "a connection was open");
    else if (totals->repeated > 0)
        problem_set(problem, PROBLEM_BROKEN, "%" PRIu64 " datagrams came back twice",
                    totals->repeated);
}

void totals_report_messages(struct run *run, const struct totals *totals)
{
    const struct probe_options *options = run->options;
    uint64_t missed = totals->lost + totals->late;
    double loss = totals->sent ? 100.0 * (double)missed / (double)totals->sent : 0;
    report_count(run, "sent", totals->sent);
    report_count(run, "received", totals->returned);
    report_count(run, "lost", totals->lost);
    report_count(run, "late", totals->late);
    report_count(run, "repeated", totals->repeated);
    if (options->udp) {
        report_count(run, "reordered", totals->reordered);
        report_count(run, "dropped_by_probe", totals->dropped_by_probe);
    }
    report_number(run, "loss_percent", loss);
    report_number(run, "elapsed_seconds", clock_seconds(totals->elapsed));
    report_pause(run, totals->paused);
    if (totals->dropped_by_probe > 0)
        report_note(run, "socket_buffer",
                    "echoprobe's own receive buffer dropped %" PRIu64 " of the lost datagrams",
                    totals->dropped_by_probe);

    find_problem(&run->problem, totals, loss, options);
    run->has_summary = totals->served > 0 || !problem_is_in_opening(&run->problem);
    if (options->max_p99 < 0 || totals->latency.count == 0)
        return;
    double p99 = milliseconds((double)histogram_percentile(&totals->latency, 99));
    if (p99 > options->max_p99)
        report_threshold(run, "the 99th percentile is %.3f ms, which is above --max-p99 %g", p99,
                         options->max_p99);
}

void totals_print_messages(const json_t *result)
{
    printf("%.0f sent, %.0f received, %.0f lost, %.0f late, %.0f repeated, ",
           number_at(result, "sent"), number_at(result, "received"), number_at(result, "lost"),
           number_at(result, "late"), number_at(result, "repeated"));
    if (number_at(result, "reordered") > 0)
        printf("%.0f reordered, ", number_at(result, "reordered"));
    printf("%.4g%% loss, time %.3f s\n", number_at(result, "loss_percent"),
           number_at(result, "elapsed_seconds"));
}

void totals_report_connections(struct run *run, const struct totals *totals)
{
    report_count(run, "connections_opened", totals->served);
    report_count(run, "connections_failed", totals->failed);
    report_count(run, "connections_ended", totals->ended_early);
}

void totals_print_connections(const json_t *result)
{
    printf("opened, %.0f failed", number_at(result, "connections_failed"));
    if (number_at(result, "connections_ended") > 0)
        printf(" (%.0f ended after they had echoed)", number_at(result, "connections_ended"));
}
