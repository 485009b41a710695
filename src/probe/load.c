#include "probe/commands.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define PROGRESS_INTERVAL (500 * MILLISECOND)
#define PROGRESS_CHECK (10 * MILLISECOND)

struct hand {
    pthread_t thread;
    struct share share;
};

static void *work(void *share)
{
    driver_run(share);
    return NULL;
}

/* The first hands take what does not divide evenly. */
static long part_of(long total, long hands, long index)
{
    return total / hands + (index < total % hands);
}

/* Returns how many have started. */
static long start_hands(const struct run *run, struct hand *hands)
{
    const struct probe_options *options = run->target->options;
    double rate = options->interval
                      ? (double)options->connections / clock_seconds(options->interval)
                      : options->rate;
    for (long i = 0; i < options->threads; i++) {
        struct share *share = &hands[i].share;
        share->target = run->target;
        share->connections = part_of(options->connections, options->threads, i);
        share->count = options->count ? part_of(options->count, options->threads, i) : -1;
        share->rate = rate / (double)options->threads;
        share->is_interrupted = run->is_interrupted;
        int result = pthread_create(&hands[i].thread, NULL, work, share);
        if (result != 0) {
            problem_set(&hands[i].share.totals.problem, PROBLEM_CONNECT,
                        "cannot start a thread: %s", strerror(result));
            return i;
        }
    }
    return options->threads;
}

static void show_progress(const struct hand *hands, long count, long size)
{
    nanos began_at = clock_now();
    nanos shown_at = began_at;
    uint64_t shown = 0;
    for (bool are_done = false; !are_done;) {
        nanosleep(&(struct timespec){ .tv_nsec = PROGRESS_CHECK }, NULL);
        uint64_t progress = 0;
        are_done = true;
        for (long i = 0; i < count; i++) {
            progress += hands[i].share.progress;
            are_done &= hands[i].share.is_done;
        }
        nanos now = clock_now();
        if (now - shown_at < PROGRESS_INTERVAL)
            continue;
        double rate = (double)(progress - shown) / clock_seconds(now - shown_at);
        fprintf(stderr, "\r%6.1f s  %" PRIu64 " messages  %.0f/s  %.1f MiB/s\033[K",
                clock_seconds(now - began_at), progress, rate, rate * (double)size / MEBIBYTE);
        shown = progress;
        shown_at = now;
    }
    fputs("\r\033[K", stderr);
}

static void add_totals(struct totals *sum, const struct totals *part)
{
    if (sum->lost + sum->late == 0)
        sum->stalled_at = part->stalled_at;
    sum->sent += part->sent;
    sum->returned += part->returned;
    sum->late += part->late;
    sum->lost += part->lost;
    sum->repeated += part->repeated;
    sum->opened += part->opened;
    sum->failed_to_open += part->failed_to_open;
    sum->elapsed = MAX(sum->elapsed, part->elapsed);
    histogram_merge(&sum->latency, &part->latency);
    histogram_merge(&sum->connect_time, &part->connect_time);
    histogram_merge(&sum->handshake_time, &part->handshake_time);
    problem_keep(&sum->problem, &part->problem);
}

static void report_rates(struct report *report, const struct totals *totals,
                         const struct probe_options *options)
{
    double per_second = totals->elapsed ? 1 / clock_seconds(totals->elapsed) : 0;
    double messages = (double)(totals->returned + totals->late) * per_second;
    double bytes = messages * (double)options->size;
    report_say(report, "throughput  %.0f messages/s, %.2f MiB/s each way\n", messages,
               bytes / MEBIBYTE);
    report_number(report, "messages_per_second", messages);
    report_number(report, "bytes_per_second", bytes);

    report_say(report, "connections %" PRIu64 " opened, %" PRIu64 " failed", totals->opened,
               totals->failed_to_open);
    report_count(report, "connections_opened", totals->opened);
    report_count(report, "connections_failed", totals->failed_to_open);
    if (options->mode == MODE_CONNECT) {
        report_say(report, ", %.0f/s", (double)totals->opened * per_second);
        report_number(report, "connections_per_second", (double)totals->opened * per_second);
    }
    report_say(report, "\n");
}

int command_load(const struct run *run)
{
    const struct probe_options *options = run->target->options;
    struct report *report = run->report;
    struct hand *hands = calloc((size_t)options->threads, sizeof *hands);
    if (!hands) {
        problem_set(&report->problem, PROBLEM_CONNECT, "echoprobe itself failed: %m");
        return EXIT_NO_CONNECTION;
    }
    report_say(report,
               "LOAD %s port %ld over %s: mode %s, %ld connections, %ld bytes, %ld threads\n",
               options->host, options->port, target_transport(run->target),
               mode_names[options->mode], options->connections, options->size, options->threads);
    report_set(report, "mode", json_string(mode_names[options->mode]));
    report_count(report, "connections", (uint64_t)options->connections);
    report_count(report, "threads", (uint64_t)options->threads);

    long started = start_hands(run, hands);
    if (!options->json && isatty(STDERR_FILENO))
        show_progress(hands, started, options->size);
    for (long i = 0; i < started; i++)
        pthread_join(hands[i].thread, NULL);
    struct totals *totals = &hands[0].share.totals;
    for (long i = 1; i < options->threads; i++)
        add_totals(totals, &hands[i].share.totals);

    int status = report_totals(report, totals, options);
    report_rates(report, totals, options);
    report_times(report, "connect", "connect_ms", &totals->connect_time);
    report_times(report, "handshake", "handshake_ms", &totals->handshake_time);
    report_times(report, "latency", "latency_ms", &totals->latency);
    report_histogram(report, &totals->latency);
    free(hands);
    return status;
}
