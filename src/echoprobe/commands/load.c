/* echoprobe load: throughput, latency and the rate of new connections, on one or more threads. */
#include "echoprobe/cli/flags.h"
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/one_way.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/times.h"
#include "echoprobe/report/verdict.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#define DEFAULT_DURATION (10 * SECOND)
enum { MESSAGE_SIZE = 64, STREAM_MESSAGE_SIZE = 65536 };

struct load_thread {
    pthread_t id;
    struct share share;
};

static bool settle_mode(struct probe_options *options, struct error *error)
{
    bool is_one_way = options->direction != DIRECTION_BOTH;
    bool is_paced = options->rate > 0 || options->interval;
    if (options->mode == UNSET)
        options->mode = is_one_way || options->window ? MODE_STREAM : MODE_PING;
    if ((is_one_way || options->window) && (options->mode != MODE_STREAM || is_paced))
        return fail(error,
                    "--%s is for a stream at full speed; leave out --mode, --rate and --interval",
                    is_one_way ? "direction" : "window");
    if (is_one_way &&
        (options->udp || options->window || options->max_loss >= 0 || options->max_p99 >= 0))
        return fail(error, "--direction cannot go with UDP, --window, --max-loss or --max-p99");
    if (options->mode == MODE_CONNECT && options->udp && !options->dtls)
        return fail(error, "--udp cannot go with --mode connect");
    if (options->mode == MODE_CONNECT && options->ramp > 0)
        return fail(error, "--ramp cannot go with --mode connect; use --rate");
    return true;
}

static bool settle(struct probe_options *options, struct error *error)
{
    if (!settle_mode(options, error))
        return false;
    if (!options->size) {
        options->size =
            options->mode == MODE_STREAM && !options->udp ? STREAM_MESSAGE_SIZE : MESSAGE_SIZE;
        options->size = options->window ? MIN(options->size, options->window) : options->size;
    }
    if (!options->count && !options->duration)
        options->duration = DEFAULT_DURATION;
    if (options->window && options->window < options->size)
        return fail(error, "--window is %ld; use at least --size, %ld", options->window,
                    options->size);
    if (options->rate > 0 && options->interval)
        return fail(error, "--rate cannot go with --interval; give one");
    if (options->threads > options->connections)
        return fail(error, "--threads is %ld; use at most as many as --connections, %ld",
                    options->threads, options->connections);
    return true;
}

static void *work(void *argument)
{
    struct share *share = argument;
    if (share->target->options->direction == DIRECTION_BOTH)
        driver_run(share);
    else
        one_way_run(share);
    share->is_done = true;
    return NULL;
}

/* The first threads take what does not divide evenly. */
static long part_of(long total, long threads, long index)
{
    return total / threads + (index < total % threads);
}

/* Returns how many have started. */
static long start_threads(const struct run *run, struct load_thread *threads)
{
    const struct probe_options *options = run->options;
    for (long i = 0; i < options->threads; i++) {
        struct share *share = &threads[i].share;
        share->target = run->target;
        share->connections = part_of(options->connections, options->threads, i);
        share->count = options->count ? part_of(options->count, options->threads, i) : -1;
        share->rate = options_message_rate(options) / (double)options->threads;
        share->ramp = options->ramp / (double)options->threads;
        share->is_load = true;
        share->is_interrupted = run->is_interrupted;
        errno = pthread_create(&threads[i].id, NULL, work, share);
        if (errno != 0) {
            problem_set_own(&share->totals.problem);
            return i;
        }
    }
    return options->threads;
}

struct sample {
    nanos at;
    uint64_t connections;
    uint64_t bytes;
    uint64_t timeouts;
    bool is_last;
};

static struct sample take_sample(const struct load_thread *threads, long count)
{
    struct sample sample = { .at = clock_now(), .is_last = true };
    for (const struct load_thread *thread = threads; thread < threads + count; thread++) {
        sample.connections += thread->share.connections_so_far;
        sample.bytes += thread->share.bytes_so_far;
        sample.timeouts += thread->share.timeouts_so_far;
        sample.is_last &= thread->share.is_done;
    }
    return sample;
}

static void report_second(struct run *run, const struct sample *first, const struct sample *before,
                          const struct sample *now)
{
    double bytes = (double)(now->bytes - before->bytes) / clock_seconds(now->at - before->at);
    json_t *event =
        json_pack("{sfsfsfsIsI}", "seconds", clock_seconds(now->at - first->at),
                  "messages_per_second", bytes / (double)run->options->size, "bytes_per_second",
                  bytes, "timeouts", (json_int_t)(now->timeouts - before->timeouts), "connections",
                  (json_int_t)now->connections);
    report_event(run, "second", event);
    json_decref(event);
}

static void follow_threads(struct run *run, const struct load_thread *threads, long count)
{
    const struct sample first = { .at = clock_now() };
    struct sample before = first;
    long seconds = 0;
    for (struct sample now = first; !now.is_last; now = take_sample(threads, count)) {
        if ((now.at - first.at) / SECOND > seconds) {
            seconds = (long)((now.at - first.at) / SECOND);
            report_second(run, &first, &before, &now);
            before = now;
        }
        report_progress(run, "%6.1f s  %" PRIu64 " messages  %" PRIu64 " connections  %.1f MiB",
                        clock_seconds(now.at - first.at), now.bytes / (uint64_t)run->options->size,
                        now.connections, (double)now.bytes / MEBIBYTE);
        clock_sleep(10 * MILLISECOND);
    }
}

static void report_rates(struct run *run, const struct totals *totals)
{
    const struct probe_options *options = run->options;
    double seconds = clock_seconds(totals->elapsed);
    /* At a fixed pace, the last message has its share of the time too. */
    if (options_message_rate(options) > 0)
        seconds = MAX(seconds, (double)totals->sent / options_message_rate(options));
    double per_second = seconds > 0 ? 1 / seconds : 0;
    double bytes = (double)(totals->returned + totals->late) * (double)options->size +
                   (double)totals->bytes_one_way;
    double messages_per_second = bytes / (double)options->size * per_second;
    report_number(run, "messages_per_second", messages_per_second);
    report_number(run, "bytes_per_second", bytes * per_second);
    if (options->mode == MODE_CONNECT)
        report_number(run, "connections_per_second", (double)totals->served * per_second);
    if (run->has_summary && messages_per_second < options->min_rate)
        report_threshold(run, "the rate is %.1f messages a second, which is below --min-rate %g",
                         messages_per_second, options->min_rate);
}

static void report_own_limits(struct run *run, const struct totals *totals)
{
    const struct histogram *latency = &totals->latency;
    if (totals->elapsed > 100 * MILLISECOND && totals->busy_time > totals->elapsed / 100 * 85)
        report_note(run, "cpu",
                    "echoprobe's own CPU was the limit, so the path may do more; add --threads");
    if (totals->furthest_behind > 5 * AWAKE_TICK)
        report_note(run, "cpu",
                    "echoprobe itself fell behind the rate by up to %.3f s, which the latency "
                    "includes",
                    clock_seconds(totals->furthest_behind));
    if (totals->has_full_window && driver_path_has_room(latency, histogram_percentile(latency, 50)))
        report_note(run, "window",
                    "the window was probably the limit, since no queue formed; raise --window");
}

static void report_one_way(struct run *run, const struct totals *totals)
{
    report_text(run, "direction", direction_names[run->options->direction]);
    report_count(run, "bytes", totals->bytes_one_way);
    report_number(run, "elapsed_seconds", clock_seconds(totals->elapsed));
    report_pause(run, totals->paused);
    run->problem = totals->problem;
    run->has_summary = totals->served > 0;
}

static void run_load(struct run *run)
{
    const struct probe_options *options = run->options;
    if (!target_check_descriptors(options->threads, options->connections, &run->problem))
        return;
    struct load_thread *threads = calloc((size_t)options->threads, sizeof *threads);
    if (!threads) {
        problem_set_own(&run->problem);
        return;
    }
    report_text(run, "mode", mode_names[options->mode]);
    report_count(run, "connections", (uint64_t)options->connections);
    report_count(run, "threads", (uint64_t)options->threads);

    long started = start_threads(run, threads);
    if (!options->json)
        follow_threads(run, threads, started);
    for (long i = 0; i < started; i++)
        pthread_join(threads[i].id, NULL);
    struct totals *totals = &threads[0].share.totals;
    for (long i = 1; i < options->threads; i++)
        totals_merge(totals, &threads[i].share.totals);

    if (options->direction == DIRECTION_BOTH)
        totals_report_messages(run, totals);
    else
        report_one_way(run, totals);
    report_rates(run, totals);
    report_own_limits(run, totals);
    totals_report_connections(run, totals);
    times_report_percentiles(run, "connect_ms", &totals->connect_time);
    times_report_percentiles(run, "handshake_ms", &totals->handshake_time);
    times_report_percentiles(run, "latency_ms", &totals->latency);
    times_report_bars(run, &totals->latency);
    free(threads);
}

static void print_summary(const json_t *result)
{
    const char *direction = text_at(result, "direction");
    printf("LOAD %s port %.0f over %s: mode %s, %.0f connections, %.0f bytes, %.0f threads\n",
           text_at(result, "host"), number_at(result, "port"), text_at(result, "transport"),
           text_at(result, "mode"), number_at(result, "connections"),
           number_at(result, "size_bytes"), number_at(result, "threads"));
    if (*direction)
        printf("%.0f bytes %s, time %.3f s\n", number_at(result, "bytes"), direction,
               number_at(result, "elapsed_seconds"));
    else
        totals_print_messages(result);
    printf("throughput  %.0f messages/s, %.2f MiB/s %s\n", number_at(result, "messages_per_second"),
           number_at(result, "bytes_per_second") / MEBIBYTE, *direction ? direction : "each way");
    printf("connections %.0f ", number_at(result, "connections_opened"));
    totals_print_connections(result);
    if (json_object_get(result, "connections_per_second"))
        printf(", %.0f/s", number_at(result, "connections_per_second"));
    putchar('\n');
    times_print_percentiles(result, "connect_ms", "connect");
    times_print_percentiles(result, "handshake_ms", "handshake");
    times_print_percentiles(result, "latency_ms", "latency");
    times_print_bars(result);
}

const struct command load_command = {
    .name = "load",
    .summary = "Measure throughput, latency and the rate of new connections",
    .example = "--rate 5000 -C 100 --max-p99 20 proxy.example 8007",
    .flags =
        (const struct flag_use[]){
            { "mode", NULL, "ping (the default), stream or connect" },
            { "direction", NULL, "up to discard, or down from chargen" },
            { "connections", "16", "at once" },
            { "ramp", NULL, "open N connections a second" },
            { "threads", "1", "that share the connections" },
            { "duration", NULL, "stop after this long (10, unless -c is given)" },
            { "count", NULL, "stop after N messages in all" },
            { "size", NULL, "of a message (64; for a TCP stream, 65536)" },
            { "window", NULL, "in flight on a stream (grows to fill the path)" },
            { "rate", NULL, "send N messages a second in all, whatever returns" },
            { "interval", NULL, "between messages on each connection" },
            { "timeout", "5", "for opening, and for each echo" },
            { "max-loss", NULL, "pass with up to this share lost or late" },
            { "max-p99", NULL, "fail if the 99th percentile is higher" },
            { "min-rate", NULL, "fail below N messages a second" },
            { "json-lines", NULL, "print an object for each second, then the summary" },
            { 0 },
        },
    .settle = settle,
    .run = run_load,
    .print_summary = print_summary,
};
