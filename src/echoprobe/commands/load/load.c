/* echoprobe load: throughput, latency and the rate of new connections, on one or more threads. */
#include "echoprobe/commands/command.h"
#include "echoprobe/commands/load/side_ping.h"
#include "echoprobe/engine/one_way.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/figures.h"
#include "echoprobe/report/times.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_DURATION (10 * SECOND)
enum { MESSAGE_SIZE = 64, STREAM_MESSAGE_SIZE = 65536 };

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
    if (is_one_way && (uses_datagrams(options) || options->window || options->max_loss >= 0 ||
                       (options->max_p99 >= 0 && !options->ping)))
        return fail(
            error,
            "--direction cannot go with UDP, --window, --max-loss or --max-p99 without --ping");
    if (options->mode == MODE_CONNECT && options->transport == TRANSPORT_UDP)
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
        options->size = options->mode == MODE_STREAM && !uses_datagrams(options)
                            ? STREAM_MESSAGE_SIZE
                            : MESSAGE_SIZE;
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

struct sample {
    nanos at;
    uint64_t connections;
    uint64_t bytes;
    uint64_t timeouts;
};

struct load {
    struct run *run;
    struct progress *progress; /* one for each thread */
    struct histogram *recent;  /* with --json-lines: one for each thread, and then their sum */
    struct sample reported;    /* at the last event */
};

static void work(struct reactor *reactor, void *context)
{
    const struct load *load = context;
    struct progress *progress = &load->progress[reactor->index];
    if (reactor->options->direction == DIRECTION_BOTH)
        traffic_run(reactor, (struct traffic){ .progress = progress, .is_load = true });
    else
        one_way_run(reactor, progress);
}

static struct sample take_sample(const struct load *load)
{
    struct sample sample = { .at = clock_now() - load->run->began_at };
    for (long i = 0; i < load->run->options->threads; i++) {
        sample.connections += load->progress[i].connections;
        sample.bytes += load->progress[i].bytes;
        sample.timeouts += load->progress[i].timeouts;
    }
    return sample;
}

static const struct histogram *take_recent_latencies(const struct load *load)
{
    struct histogram *sum = &load->recent[load->run->options->threads];
    memset(sum, 0, sizeof *sum);
    for (struct progress *each = load->progress;
         each < load->progress + load->run->options->threads; each++) {
        pthread_mutex_lock(&each->lock);
        histogram_merge(sum, each->recent);
        memset(each->recent, 0, sizeof *each->recent);
        pthread_mutex_unlock(&each->lock);
    }
    return sum;
}

static void report_second(const struct load *load, const struct sample *now)
{
    const struct sample *before = &load->reported;
    double bytes = (double)(now->bytes - before->bytes) / clock_seconds(now->at - before->at);
    json_t *event = json_pack("{sfsfsfsfsIsI}", "seconds", clock_seconds(now->at),
                              "messages_per_second", bytes / (double)load->run->options->size,
                              "bytes_per_second", bytes, "bits_per_second", 8 * bytes, "timeouts",
                              (json_int_t)(now->timeouts - before->timeouts), "connections",
                              (json_int_t)now->connections);
    const struct histogram *latencies = load->recent ? take_recent_latencies(load) : NULL;
    if (latencies && latencies->count > 0)
        json_object_set_new(
            event, "latency_ms",
            json_pack("{sfsf}", "p50", milliseconds((double)histogram_percentile(latencies, 50)),
                      "p99", milliseconds((double)histogram_percentile(latencies, 99))));
    report_event(load->run->report, "second", NULL, event);
}

static void follow(void *context)
{
    struct load *load = context;
    struct run *run = load->run;
    const struct sample now = take_sample(load);
    if (now.at / SECOND > load->reported.at / SECOND) {
        report_second(load, &now);
        load->reported = now;
    }
    report_progress(run->report, "%6.1f s  %" PRIu64 " messages  %" PRIu64 " connections  %.1f MiB",
                    clock_seconds(now.at), now.bytes / (uint64_t)run->options->size,
                    now.connections, (double)now.bytes / MEBIBYTE);
}

static void report_rates(struct run *run)
{
    const struct probe_options *options = run->options;
    const struct message_counts *counts = &run->evidence.messages;
    double seconds = clock_seconds(counts->elapsed);
    /* At a fixed pace, the last message has its share of the time too. */
    if (options_message_rate(options) > 0)
        seconds = MAX(seconds, (double)counts->sent / options_message_rate(options));
    /* Without one, a path that fell silent must not get the rate of its good seconds. */
    else if (counts->lost > 0)
        seconds = MAX(seconds, clock_seconds(counts->sending_time));
    double per_second = seconds > 0 ? 1 / seconds : 0;
    double bytes = (double)(counts->returned + counts->late) * (double)options->size +
                   (double)counts->bytes_one_way;
    run->evidence.messages_per_second = bytes / (double)options->size * per_second;
    report_number(run->report, "messages_per_second", run->evidence.messages_per_second);
    report_number(run->report, "bytes_per_second", bytes * per_second);
    report_number(run->report, "bits_per_second", 8 * bytes * per_second);
    if (options->mode == MODE_CONNECT)
        report_number(run->report, "connections_per_second",
                      (double)run->evidence.connections.served * per_second);
}

static void report_own_limits(struct report *report, const struct evidence *evidence)
{
    const struct histogram *latency = &evidence->messages.latency;
    nanos elapsed = evidence->messages.elapsed;
    if (elapsed > 100 * MILLISECOND && evidence->busy_time > elapsed / 100 * 85)
        report_note(report, "cpu",
                    "echoprobe's own CPU was the limit, so the path may do more; add --threads");
    if (evidence->furthest_behind > 5 * AWAKE_TICK)
        report_note(report, "cpu",
                    "echoprobe itself fell behind the rate by up to %.3f s, which the latency "
                    "includes",
                    clock_seconds(evidence->furthest_behind));
    if (evidence->has_full_window &&
        traffic_path_has_room(latency, histogram_percentile(latency, 50)))
        report_note(report, "window",
                    "the window was probably the limit, since no queue formed; raise --window");
}

static void report_one_way(struct report *report, const struct evidence *evidence)
{
    report_text(report, "direction", direction_names[report->options->direction]);
    report_count(report, "bytes", evidence->messages.bytes_one_way);
    report_number(report, "elapsed_seconds", clock_seconds(evidence->messages.elapsed));
    report->has_summary = evidence->has_echo;
}

static void report_ping(struct report *report, const struct evidence *evidence)
{
    times_report_percentiles(report, "idle_latency_ms", &evidence->idle_ping.latency);
    times_report_percentiles(report, "loaded_latency_ms", &evidence->loaded_ping.latency);
    report_count(report, "pings_lost",
                 evidence->idle_ping.messages.failed + evidence->loaded_ping.messages.failed);
}

static void make_load(struct run *run)
{
    size_t threads = (size_t)run->options->threads;
    struct progress progress[THREADS_MAX] = { 0 };
    struct load load = { .run = run, .progress = progress };
    if (run->options->json_lines &&
        !(load.recent = reactor_allocate(run->reactor, threads + 1, sizeof *load.recent)))
        return;
    for (size_t i = 0; load.recent && i < threads; i++) {
        pthread_mutex_init(&progress[i].lock, NULL);
        progress[i].recent = &load.recent[i];
    }
    run_threads(run, work, follow, &load);
    free(load.recent);
}

static void run_load(struct run *run)
{
    const struct probe_options *options = run->options;
    struct report *report = run->report;
    if (!run_has_descriptors(run, options->threads, options->connections + (options->ping > 0)))
        return;
    report_text(report, "mode", mode_names[options->mode]);
    report_count(report, "connections", (uint64_t)options->connections);
    report_count(report, "threads", (uint64_t)options->threads);
    struct side_ping *ping = options->ping ? side_ping_start(run) : NULL;
    bool may_load = !run_must_stop(run);
    if (may_load)
        make_load(run);
    if (ping) {
        side_ping_finish(ping);
        report_ping(report, &run->evidence);
    }
    if (!may_load)
        return;

    if (options->direction == DIRECTION_BOTH)
        figures_report_messages(report, &run->evidence);
    else
        report_one_way(report, &run->evidence);
    figures_report_retransmits(report, &run->evidence);
    if (options->mode == MODE_STREAM && options->direction == DIRECTION_BOTH)
        report_set(report, "latency_includes_window", json_true());
    report_rates(run);
    report_own_limits(report, &run->evidence);
    figures_report_connections(report, &run->evidence);
    times_report_percentiles(report, "latency_ms", &run->evidence.messages.latency);
    times_report_bars(report, &run->evidence.messages.latency);
}

static void print_summary(const json_t *result)
{
    const char *direction = text_at(result, "direction");
    printf("LOAD %s port %.0f over %s: mode %s, %.0f connections, %.0f bytes, %.0f threads\n",
           text_at(result, "host"), number_at(result, "port"), text_at(result, "transport"),
           text_at(result, "mode"), number_at(result, "connections"),
           number_at(result, "size_bytes"), number_at(result, "threads"));
    if (*direction)
        printf("%.0f bytes %s, %.0f retransmits, time %.3f s\n", number_at(result, "bytes"),
               direction, number_at(result, "retransmits"), number_at(result, "elapsed_seconds"));
    else
        figures_print_messages(result);
    printf("throughput  %.0f messages/s, %.2f MiB/s %s (%.2f Mbit/s)\n",
           number_at(result, "messages_per_second"),
           number_at(result, "bytes_per_second") / MEBIBYTE, *direction ? direction : "each way",
           number_at(result, "bits_per_second") / 1e6);
    printf("connections %.0f ", number_at(result, "connections_opened"));
    figures_print_connections(result);
    if (json_object_get(result, "connections_per_second"))
        printf(", %.0f/s", number_at(result, "connections_per_second"));
    putchar('\n');
    times_print_percentiles(result, "connect_ms", "connect");
    times_print_percentiles(result, "via_ms", "proxy");
    times_print_percentiles(result, "handshake_ms", "handshake");
    times_print_percentiles(result, "latency_ms", "latency");
    times_print_bars(result);
    if (json_object_get(result, "latency_includes_window"))
        puts("The latency of a stream includes the wait behind echoprobe's own window.");
    times_print_percentiles(result, "idle_latency_ms", "ping idle");
    times_print_percentiles(result, "loaded_latency_ms", "ping loaded");
    if (number_at(result, "pings_lost") > 0)
        printf("%.0f pings timed out\n", number_at(result, "pings_lost"));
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
            { "ping", NULL, "time a ping to this echo port, idle and loaded" },
            { "timeout", "5", "for opening, and for each echo" },
            { "max-loss", NULL, "pass with up to this share lost or late" },
            { "max-p99", NULL, "fail if the 99th percentile is higher" },
            { "min-rate", NULL, "fail below N messages a second" },
            { "plot", NULL, "draw the run in this SVG file" },
            { "json-lines", NULL, "print an object for each second, then the summary" },
            { 0 },
        },
    .beside = "ping beside the load",
    .settle = settle,
    .run = run_load,
    .print_summary = print_summary,
};
