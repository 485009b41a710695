#include "probe/commands.h"

#include <inttypes.h>
#include <openssl/ssl.h>

struct ping {
    struct report *report;
    const struct target *target;
    char address[ADDRESS_TEXT_SIZE];
    json_t *round_trips;
};

static void on_opened(void *context, const struct link *link)
{
    struct ping *ping = context;
    struct report *report = ping->report;
    const struct probe_options *options = ping->target->options;
    address_format(ping->address, link_address(link));
    report_say(report, "ECHO %s (%s) over %s, %ld bytes\n", options->host, ping->address,
               target_transport(ping->target), options->size);
    report_set(report, "address", json_string(ping->address));
    if (!options->udp) {
        double time = milliseconds((double)(link->connected_at - link->began_at));
        report_say(report, "connect: time=%.3f ms\n", time);
        report_number(report, "connect_ms", time);
    }
    if (link->tls) {
        double time = milliseconds((double)(link->shook_hands_at - link->connected_at));
        report_say(report, "handshake: time=%.3f ms %s %s\n", time, SSL_get_version(link->tls),
                   SSL_get_cipher_name(link->tls));
        report_number(report, "handshake_ms", time);
        report_set(report, "tls_version", json_string(SSL_get_version(link->tls)));
        report_set(report, "tls_cipher", json_string(SSL_get_cipher_name(link->tls)));
    }
    if (link->greeting) {
        report_say(report, "greeting: %s\n", link->greeting);
        report_set(report, "greeting", json_string(link->greeting));
    }
}

static void on_heard(void *context, const struct news *news)
{
    static const char *const names[] = { "received", "timeout", "late", "repeated" };
    static const char *const remarks[] = { "", "", " (late)", " (DUP!)" };
    struct ping *ping = context;
    uint64_t sequence = news->number + 1;
    double time = milliseconds((double)news->time);
    if (news->outcome == OUTCOME_OVERDUE)
        report_say(ping->report, "no answer from %s: seq=%" PRIu64 " timed out\n", ping->address,
                   sequence);
    else if (news->time < 0)
        report_say(ping->report, "%ld bytes from %s: seq=%" PRIu64 " (late)\n",
                   ping->target->options->size, ping->address, sequence);
    else
        report_say(ping->report, "%ld bytes from %s: seq=%" PRIu64 " time=%.3f ms%s\n",
                   ping->target->options->size, ping->address, sequence, time,
                   remarks[news->outcome]);
    bool has_time = news->outcome != OUTCOME_OVERDUE && news->time >= 0;
    if (ping->round_trips)
        json_array_append_new(ping->round_trips,
                              json_pack("{sIssso*}", "seq", (json_int_t)sequence, "result",
                                        names[news->outcome], "time_ms",
                                        has_time ? json_real(time) : NULL));
}

static void report_round_trips(struct report *report, const struct histogram *times)
{
    if (times->count == 0)
        return;
    double min = milliseconds((double)times->min);
    double mean = milliseconds(histogram_mean(times));
    double max = milliseconds((double)times->max);
    double deviation = milliseconds(histogram_deviation(times));
    report_say(report, "rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", min, mean, max,
               deviation);
    report_set(report, "rtt_ms",
               json_pack("{sfsfsfsf}", "min", min, "avg", mean, "max", max, "mdev", deviation));
}

int command_ping(const struct run *run)
{
    const struct probe_options *options = run->target->options;
    struct ping ping = { run->report, run->target, "", options->json ? json_array() : NULL };
    struct share share = { .target = run->target,
                           .observer = { on_opened, on_heard, &ping },
                           .connections = 1,
                           .count = options->count ? options->count : -1,
                           .rate = options->interval ? 1 / clock_seconds(options->interval) : 0,
                           .is_interrupted = run->is_interrupted };
    driver_run(&share);

    report_say(run->report, "\n--- %s echo statistics ---\n", options->host);
    int status = report_totals(run->report, &share.totals, options);
    report_round_trips(run->report, &share.totals.latency);
    report_set(run->report, "round_trips", ping.round_trips);
    return status;
}
