/* echoprobe load: throughput, latency and the rate of new connections, on one or more threads. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/one_way.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/figures.h"
#include "echoprobe/report/times.h"

#include <inttypes.h>
#include <stdlib.h>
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
                       options->max_p99 >= 0))
        return fail(error, "--direction cannot go with UDP, --window, --max-loss or --max-p99");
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

static void report_second(struct run *run, const struct sample *before, const struct sample *now)
{
    double bytes = (double)(now->bytes - before->bytes) / clock_seconds(now->at - before->at);
    report_event(run->report, "second", NULL,
                 json_pack("{sfsfsfsIsI}", "seconds", clock_seconds(now->at), "messages_per_second",
                           bytes / (double)run->options->size, "bytes_per_second", bytes,
                           "timeouts", (json_int_t)(now->timeouts - before->timeouts),
                           "connections", (json_int_t)now->connections));
}

static void follow(void *context)
{
    struct load *load = context;
    struct run *run = load->run;
    const struct sample now = take_sample(load);
    if (now.at / SECOND > load->reported.at / SECOND) {
        report_second(run, &load->reported, &now);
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

static void run_load(struct run *run)
{
    const struct probe_options *options = run->options;
    struct report *report = run->report;
    struct progress progress[THREADS_MAX] = { 0 };
    if (!run_has_descriptors(run, options->threads, options->connections))
        return;
    report_text(report, "mode", mode_names[options->mode]);
    report_count(report, "connections", (uint64_t)options->connections);
    report_count(report, "threads", (uint64_t)options->threads);
    run_threads(run, work, follow, &(struct load){ .run = run, .progress = progress });

    if (options->direction == DIRECTION_BOTH)
        figures_report_messages(report, &run->evidence);
    else
        report_one_way(report, &run->evidence);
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
        printf("%.0f bytes %s, time %.3f s\n", number_at(result, "bytes"), direction,
               number_at(result, "elapsed_seconds"));
    else
        figures_print_messages(result);
    printf("throughput  %.0f messages/s, %.2f MiB/s %s\n", number_at(result, "messages_per_second"),
           number_at(result, "bytes_per_second") / MEBIBYTE, *direction ? direction : "each way");
    printf("connections %.0f ", number_at(result, "connections_opened"));
    figures_print_connections(result);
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
