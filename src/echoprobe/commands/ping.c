/* echoprobe ping: round trips on one connection. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/figures.h"
#include "lib/tls/facts.h"

#include <openssl/ssl.h>
#include <string.h>

struct ping {
    struct run *run;
    json_t *opening; /* the event, while it is held back */
};

static void announce_opening(struct ping *ping)
{
    if (ping->opening)
        report_event(ping->run->report, "open", NULL, ping->opening);
    ping->opening = NULL;
}

static json_t *describe_alpn(const SSL *session)
{
    char name[TLS_NAME_SIZE];
    char printable[GREETING_KEPT] = "";
    link_keep_greeting(printable, name, tls_alpn(session, name));
    return *printable ? json_string(printable) : json_null();
}

static void on_open(void *context, const struct link *link)
{
    struct ping *ping = context;
    struct run *run = ping->run;
    json_t *event = ping->opening = json_pack("{ss}", "address", SERVER_TEXT(link));
    if (!uses_datagrams(run->options))
        json_object_set_new(event, "connect_ms",
                            json_real(milliseconds((double)link->took[STEP_CONNECT])));
    if (run->options->via.protocol)
        json_object_set_new(event, "via_ms", json_real(milliseconds((double)link->took[STEP_VIA])));
    if (link->tls)
        json_object_update_new(event, json_pack("{sfssss}", "handshake_ms",
                                                milliseconds((double)link->took[STEP_HANDSHAKE]),
                                                "tls_version", SSL_get_version(link->tls),
                                                "tls_cipher", SSL_get_cipher_name(link->tls)));
    if (run->options->alpn)
        json_object_set_new(event, "alpn", describe_alpn(link->tls));
    if (link->greeting)
        json_object_update_new(event, json_pack("{sssf}", "greeting", link->greeting, "greeting_ms",
                                                milliseconds((double)link->took[STEP_GREETING])));
    json_object_update(run->report->result, event);
    /* A UDP socket opens even where the port is closed, and then only the error is to be shown. */
    if (!uses_datagrams(run->options))
        announce_opening(ping);
}

static void on_result(void *context, const struct link *link, const struct message_result *result)
{
    static const char *const names[] = { [MESSAGE_RETURNED] = "received",
                                         [MESSAGE_OVERDUE] = "timeout",
                                         [MESSAGE_LATE] = "late",
                                         [MESSAGE_REPEATED] = "repeated" };
    struct ping *ping = context;
    struct run *run = ping->run;
    announce_opening(ping);
    bool has_time = result->outcome != MESSAGE_OVERDUE && result->due;
    double time = milliseconds((double)(result->now - result->due));
    json_t *event = json_pack("{sIssso*}", "seq", (json_int_t)result->number + 1, "result",
                              names[result->outcome], "time_ms", has_time ? json_real(time) : NULL);
    report_event(run->report, "round_trip", "round_trips", event);
}

static void run_ping(struct run *run)
{
    struct ping ping = { .run = run };
    /* The other outputs have shown each round trip, and must not grow for as long as they run. */
    if (run->options->json)
        report_set(run->report, "round_trips", json_array());
    traffic_run(run->reactor, (struct traffic){ .observer = { on_open, on_result, NULL, &ping } });
    json_decref(ping.opening);

    const struct histogram *times = &run->evidence.messages.latency;
    figures_report_messages(run->report, &run->evidence);
    figures_report_retransmits(run->report, &run->evidence);
    if (times->count > 0)
        report_set(run->report, "rtt_ms",
                   json_pack("{sfsfsfsf}", "min", milliseconds((double)times->min), "avg",
                             milliseconds(histogram_mean(times)), "max",
                             milliseconds((double)times->max), "mdev",
                             milliseconds(histogram_deviation(times))));
}

static void print_opening(const json_t *result)
{
    printf("ECHO %s (%s) over %s, %.0f bytes\n", text_at(result, "host"),
           text_at(result, "address"), text_at(result, "transport"),
           number_at(result, "size_bytes"));
    if (json_object_get(result, "connect_ms"))
        printf("connect: time=%.3f ms\n", number_at(result, "connect_ms"));
    if (json_object_get(result, "via_ms"))
        printf("proxy: time=%.3f ms %s\n", number_at(result, "via_ms"), text_at(result, "via"));
    if (json_object_get(result, "handshake_ms"))
        printf("handshake: time=%.3f ms %s %s\n", number_at(result, "handshake_ms"),
               text_at(result, "tls_version"), text_at(result, "tls_cipher"));
    if (json_object_get(result, "alpn"))
        printf("alpn: %s\n",
               *text_at(result, "alpn") ? text_at(result, "alpn") : "none was agreed");
    if (json_object_get(result, "greeting"))
        printf("greeting: %s\nwait for it: time=%.3f ms\n", text_at(result, "greeting"),
               number_at(result, "greeting_ms"));
}

static void print_event(const char *name, const json_t *event, const json_t *result)
{
    const char *outcome = text_at(event, "result");
    if (strcmp(name, "open") == 0) {
        print_opening(result);
    } else if (strcmp(outcome, "timeout") == 0) {
        printf("no answer from %s: seq=%.0f timed out\n", text_at(result, "address"),
               number_at(event, "seq"));
    } else {
        printf("%.0f bytes from %s: seq=%.0f", number_at(result, "size_bytes"),
               text_at(result, "address"), number_at(event, "seq"));
        if (json_object_get(event, "time_ms"))
            printf(" time=%.3f ms", number_at(event, "time_ms"));
        printf("%s%s\n", strcmp(outcome, "late") == 0 ? " (late)" : "",
               strcmp(outcome, "repeated") == 0 ? " (DUP!)" : "");
    }
}

static void print_summary(const json_t *result)
{
    printf("\n--- %s echo statistics ---\n", text_at(result, "host"));
    figures_print_messages(result);
    const json_t *times = json_object_get(result, "rtt_ms");
    if (times)
        printf("rtt min/avg/max/mdev = %.3f/%.3f/%.3f/%.3f ms\n", number_at(times, "min"),
               number_at(times, "avg"), number_at(times, "max"), number_at(times, "mdev"));
}

const struct command ping_command = {
    .name = "ping",
    .summary = "Show each round trip, as ping does",
    .example = "-c 10 -i 0.1 --max-p99 50 gateway.example 8007",
    .flags =
        (const struct flag_use[]){
            { "count", NULL, "stop after N messages" },
            { "duration", NULL, "stop after this long" },
            { "interval", "1", "between messages; 0 waits for each echo" },
            { "size", "64", "of a message" },
            { "timeout", "5", "for opening, and for each echo" },
            { "max-loss", NULL, "pass with up to this share lost or late" },
            { "max-p99", NULL, "fail if the 99th percentile is higher" },
            { "plot", NULL, "draw the run in this SVG file" },
            { "json-lines", NULL, "print an object for each event, then the summary" },
            { 0 },
        },
    .run = run_ping,
    .print_event = print_event,
    .print_summary = print_summary,
};
