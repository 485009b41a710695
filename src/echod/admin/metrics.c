#include "echod/admin/metrics.h"

#include "lib/base/text.h"
#include "lib/tls/context.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdarg.h>
#include <stddef.h>

/* A larger page leaves out each series that is 0, or it would grow as listeners times workers. */
enum { SERIES_MAX = 10000 };

struct page {
    const struct server *server;
    const struct http_server *http;
    const struct metric *metric; /* the one being written */
    struct evbuffer *text;       /* NULL: the series are only counted */
    size_t series;
    bool omits_zeros;
    bool has_failed;
};

struct metric {
    const char *name; /* without echod_ */
    const char *type;
    const char *help;
    void (*write)(struct page *);
    /* For a row of counters in struct worker_counters: where it lies, and a label for each. */
    size_t offset;
    const char *label;
    const char *const *label_values;
    size_t label_count;
};

PRINTF_LIKE(2, 3) static void put(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    page->has_failed |= page->text && evbuffer_add_vprintf(page->text, format, arguments) < 0;
    va_end(arguments);
}

/* Counts one more series, and says whether to write it. */
static bool takes_series(struct page *page, uint64_t value)
{
    page->series++;
    return page->text && (value > 0 || !page->omits_zeros);
}

/* `labels` is empty, or in braces. */
static void put_sample(struct page *page, const char *labels, uint64_t value)
{
    if (takes_series(page, value))
        put(page, "echod_%s%s %" PRIu64 "\n", page->metric->name, labels, value);
}

/* A listener's name has no control characters. `label` may be NULL. */
static void put_listener_sample(struct page *page, const char *listener, const char *label,
                                const char *label_value, uint64_t value)
{
    if (!takes_series(page, value))
        return;
    char escaped[2 * LISTENER_NAME_MAX + 1];
    put(page, "echod_%s{listener=\"%s\"", page->metric->name, text_escape_label(escaped, listener));
    if (label)
        put(page, ",%s=\"%s\"", label, label_value);
    put(page, "} %" PRIu64 "\n", value);
}

static uint64_t sum_over_workers(const struct counters *counters, unsigned worker_count,
                                 size_t offset)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < worker_count; i++) {
        const struct worker_counters *share = counters->by_worker[i];
        sum += share ? *(const counter *)((const char *)share + offset) : 0;
    }
    return sum;
}

static void write_sums(struct page *page)
{
    const struct metric *metric = page->metric;
    const struct counter_registry *registry = &page->server->registry;
    LIST_FOR_EACH (counters, counters, &registry->all)
        for (size_t i = 0; i < (metric->label ? metric->label_count : 1); i++)
            put_listener_sample(page, counters->name, metric->label,
                                metric->label ? metric->label_values[i] : NULL,
                                sum_over_workers(counters, registry->worker_count,
                                                 metric->offset + i * sizeof(counter)));
}

static void put_by_worker(struct page *page, uint64_t (*count)(const struct worker_counters *))
{
    const struct counter_registry *registry = &page->server->registry;
    LIST_FOR_EACH (counters, counters, &registry->all) {
        for (unsigned i = 0; i < registry->worker_count; i++) {
            const struct worker_counters *share = counters->by_worker[i];
            if (!share && page->omits_zeros)
                continue;
            char worker[16];
            snprintf(worker, sizeof worker, "%u", i);
            put_listener_sample(page, counters->name, "worker", worker, share ? count(share) : 0);
        }
    }
}

static uint64_t count_accepted(const struct worker_counters *share)
{
    return share->accepted;
}

static uint64_t count_open(const struct worker_counters *share)
{
    /* In this order, the difference cannot come out below zero. */
    uint64_t closed = 0;
    for (size_t i = 0; i < CLOSE_REASON_COUNT; i++)
        closed += share->closed[i];
    return share->accepted - closed;
}

static void write_accepted(struct page *page)
{
    put_by_worker(page, count_accepted);
}

static void write_open(struct page *page)
{
    put_by_worker(page, count_open);
}

static void write_refused(struct page *page)
{
    LIST_FOR_EACH (counters, counters, &page->server->registry.all)
        for (size_t i = 0; i < REFUSAL_COUNT; i++)
            put_listener_sample(page, counters->name, "reason", refusal_names[i],
                                counters->refused[i]);
    put_listener_sample(page, "metrics", "reason", "http_too_large", page->http->too_large);
    put_listener_sample(page, "metrics", "reason", "http_malformed", page->http->malformed);
    put_listener_sample(page, "metrics", "reason", "http_timeout", page->http->server.timeouts);
}

static void write_expiry(struct page *page)
{
    const struct listener_set *set = page->server->listener_set;
    for (size_t i = 0; i < set->listener_count; i++) {
        const struct listener *listener = set->listeners[i];
        SSL_CTX *context = listener->tls ? listener->tls : listener->dtls;
        if (context)
            put_listener_sample(page, listener->name, NULL, NULL,
                                (uint64_t)tls_context_expiry(context));
    }
}

static void write_buffered(struct page *page)
{
    put_sample(page, "", (uint64_t)page->server->memory.held);
}

static void write_dropped_lines(struct page *page)
{
    put_sample(page, "", log_dropped_lines());
}

/* Its buckets stay even where they are 0, since a histogram needs all of them. */
static void write_turns(struct page *page)
{
    const struct server *server = page->server;
    const char *name = page->metric->name;
    uint64_t turns = 0;
    for (size_t bucket = 0; bucket < TURN_BUCKET_COUNT; bucket++) {
        for (unsigned i = 0; i < server->worker_count; i++)
            turns += server->gauges[i].turns[bucket];
        char limit[32] = "+Inf";
        if (turn_bucket_limits[bucket] != NEVER)
            snprintf(limit, sizeof limit, "%g", clock_seconds(turn_bucket_limits[bucket]));
        put(page, "echod_%s_bucket{le=\"%s\"} %" PRIu64 "\n", name, limit, turns);
    }
    uint64_t total = 0;
    for (unsigned i = 0; i < server->worker_count; i++)
        total += server->gauges[i].turn_nanos;
    put(page, "echod_%s_sum %.9f\nechod_%s_count %" PRIu64 "\n", name, clock_seconds((nanos)total),
        name, turns);
    page->series += TURN_BUCKET_COUNT + 2;
}

static void write_reloads(struct page *page)
{
    put_sample(page, "{result=\"success\"}", page->server->reloads_succeeded);
    put_sample(page, "{result=\"failure\"}", page->server->reloads_failed);
}

static void write_build_info(struct page *page)
{
    char labels[256];
    snprintf(labels, sizeof labels, "{version=\"%s\",libevent=\"%s\",openssl=\"%s\"}",
             PACKAGE_VERSION, event_get_version(), OpenSSL_version(OPENSSL_VERSION_STRING));
    put_sample(page, labels, 1);
}

/* A counter of struct worker_counters, or an array of them, summed for each listener. */
#define SUM_OF(field) .write = write_sums, .offset = offsetof(struct worker_counters, field)
#define BY(name, values) .label = (name), .label_values = (values), .label_count = COUNT_OF(values)

static const struct metric metrics[] = {
    { "connections_accepted_total", "counter", "Connections given to a worker.",
      .write = write_accepted },
    { "connections_open", "gauge", "Connections that are open now.", .write = write_open },
    { "connections_closed_total", "counter", "Connections that have ended.", SUM_OF(closed),
      BY("reason", close_reason_names) },
    { "connections_refused_total", "counter", "Connections that a limit kept out.",
      .write = write_refused },
    { "received_bytes_total", "counter", "Payload read from clients.", SUM_OF(received_bytes) },
    { "sent_bytes_total", "counter", "Payload sent to clients.", SUM_OF(sent_bytes) },
    { "datagrams_total", "counter", "Datagrams served.", SUM_OF(datagrams) },
    { "datagrams_dropped_total", "counter", "Datagrams that were not served.", SUM_OF(dropped),
      BY("reason", drop_reason_names) },
    { "tls_handshakes_total", "counter", "TLS handshakes that began and ended.", SUM_OF(handshakes),
      BY("result", handshake_result_names) },
    { "tls_certificate_expiry_timestamp_seconds", "gauge",
      "When the first certificate of the listener's chain expires.", .write = write_expiry },
    { "buffered_bytes", "gauge", "Memory that holds output and DTLS sessions.",
      .write = write_buffered },
    { "log_lines_dropped_total", "counter", "Log lines lost to a slow reader or a failed write.",
      .write = write_dropped_lines },
    { "worker_turn_seconds", "histogram", "How long the workers' turns took.",
      .write = write_turns },
    { "reloads_total", "counter", "Attempts to load the settings again.", .write = write_reloads },
    { "build_info", "gauge", "The versions in use. Always 1.", .write = write_build_info },
};

static void write_page(struct page *page)
{
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        const struct metric *metric = page->metric = &metrics[i];
        put(page, "# HELP echod_%s %s\n# TYPE echod_%s %s\n", metric->name, metric->help,
            metric->name, metric->type);
        metric->write(page);
    }
}

static bool has_too_many_series(struct page count)
{
    size_t pairs = 0;
    LIST_FOR_EACH (counters, counters, &count.server->registry.all)
        pairs += count.server->worker_count;
    /* Each pair of a listener and a worker has at least one series, so counting is needless. */
    if (pairs > SERIES_MAX)
        return true;
    write_page(&count);
    return count.series > SERIES_MAX;
}

bool metrics_write(struct server *server, const struct http_server *http, struct evbuffer *text)
{
    counter_registry_prune(&server->registry);
    struct page page = { .server = server, .http = http };
    page.omits_zeros = has_too_many_series(page);
    page.text = text;
    write_page(&page);
    return !page.has_failed;
}
