#include "probe/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

enum { BAR_WIDTH = 40 };

void report_say(const struct report *report, const char *format, ...)
{
    if (report->is_json)
        return;
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (fflush(stdout) != 0)
        *report->is_interrupted = true;
}

void report_set(struct report *report, const char *key, json_t *value)
{
    json_object_set_new(report->figures, key, value);
}

void report_count(struct report *report, const char *key, uint64_t count)
{
    report_set(report, key, json_integer((json_int_t)count));
}

void report_number(struct report *report, const char *key, double number)
{
    report_set(report, key, json_real(number));
}

double milliseconds(double nanoseconds)
{
    return nanoseconds / MILLISECOND;
}

void report_times(struct report *report, const char *title, const char *key,
                  const struct histogram *times)
{
    if (times->count == 0)
        return;
    const struct {
        const char *label;
        const char *key;
        double time;
    } figures[] = {
        { "min", "min", (double)times->min },
        { "avg", "avg", histogram_mean(times) },
        { "p50", "p50", (double)histogram_percentile(times, 50) },
        { "p90", "p90", (double)histogram_percentile(times, 90) },
        { "p99", "p99", (double)histogram_percentile(times, 99) },
        { "p99.9", "p99_9", (double)histogram_percentile(times, 99.9) },
        { "max", "max", (double)times->max },
    };
    json_t *object = json_object();
    report_say(report, "%-11s", title);
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        report_say(report, " %s %.3f", figures[i].label, milliseconds(figures[i].time));
        json_object_set_new(object, figures[i].key, json_real(milliseconds(figures[i].time)));
    }
    report_say(report, " ms\n");
    report_set(report, key, object);
}

/* 1, 2, 5, 10, 20 and so on, in microseconds. */
static nanos bound_of(int row)
{
    nanos bound = (nanos[]){ 1, 2, 5 }[row % 3] * MICROSECOND;
    for (; row >= 3; row -= 3)
        bound *= 10;
    return bound;
}

void report_histogram(struct report *report, const struct histogram *times)
{
    json_t *rows = json_array();
    uint64_t counted = 0;
    for (int row = 0; counted < times->count; row++) {
        uint64_t count = histogram_count_below(times, bound_of(row)) - counted;
        counted += count;
        if (counted == 0)
            continue;
        double bound = milliseconds((double)bound_of(row));
        int width = (int)((count * BAR_WIDTH + times->count - 1) / times->count);
        report_say(report, "  < %9.3f ms %10" PRIu64 " %.*s\n", bound, count, width,
                   "########################################");
        json_array_append_new(rows,
                              json_pack("{sfsI}", "below_ms", bound, "count", (json_int_t)count));
    }
    report_set(report, "histogram", rows);
}

static void explain_loss(struct problem *problem, const struct totals *totals,
                         const struct probe_options *options)
{
    char detail[64] = "a server may limit the rate, as echod's udp_rate does";
    if (!options->udp)
        snprintf(detail, sizeof detail, "the echo stalled at offset %" PRIu64, totals->stalled_at);
    problem_set(problem, PROBLEM_SILENCE,
                "%" PRIu64 " of %" PRIu64 " messages timed out after %g s; %s",
                totals->lost + totals->late, totals->sent, clock_seconds(options->timeout), detail);
    if (!options->udp)
        problem_place(problem, totals->stalled_at);
}

int report_totals(struct report *report, const struct totals *totals,
                  const struct probe_options *options)
{
    uint64_t missed = totals->lost + totals->late;
    double loss = totals->sent ? 100.0 * (double)missed / (double)totals->sent : 0;
    report_say(report,
               "%" PRIu64 " sent, %" PRIu64 " received, %" PRIu64 " lost, %" PRIu64
               " late, %" PRIu64 " repeated, %.4g%% loss, time %.3f s\n",
               totals->sent, totals->returned, totals->lost, totals->late, totals->repeated, loss,
               clock_seconds(totals->elapsed));
    report_count(report, "sent", totals->sent);
    report_count(report, "received", totals->returned);
    report_count(report, "lost", totals->lost);
    report_count(report, "late", totals->late);
    report_count(report, "repeated", totals->repeated);
    report_number(report, "loss_percent", loss);
    report_number(report, "elapsed_seconds", clock_seconds(totals->elapsed));

    report->problem = totals->problem;
    if (report->problem.kind == PROBLEM_NONE && loss > options->max_loss)
        explain_loss(&report->problem, totals, options);
    if (report->problem.kind == PROBLEM_NONE && totals->sent == 0)
        problem_set(&report->problem, totals->opened ? PROBLEM_SILENCE : PROBLEM_CONNECT,
                    "stopped before %s",
                    totals->opened ? "any echo came back" : "a connection was open");
    if (report->problem.kind == PROBLEM_NONE && totals->repeated > 0)
        problem_set(&report->problem, PROBLEM_BROKEN, "%" PRIu64 " datagrams came back twice",
                    totals->repeated);
    if (report->problem.kind == PROBLEM_NONE)
        return EXIT_SUCCESS;
    return problem_is_in_opening(&report->problem) ? EXIT_NO_CONNECTION : EXIT_BAD_ECHO;
}
