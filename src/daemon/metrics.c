#include "daemon/metrics.h"

#include "tls/context.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stddef.h>
#include <string.h>

struct page {
    struct evbuffer *text;
    const struct counter_registry *registry;
    const char *family;
};

static void begin_family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    evbuffer_add_printf(page->text, "# HELP echod_%s %s\n# TYPE echod_%s %s\n", name, help, name,
                        type);
}

/* A listener's name has no control characters. `label` may be NULL. */
static void put_sample(const struct page *page, const char *listener, const char *label,
                       const char *label_value, uint64_t value)
{
    char escaped[2 * LISTENER_NAME_MAX + 1];
    char *end = escaped;
    for (; *listener; listener++) {
        if (strchr("\"\\", *listener))
            *end++ = '\\';
        *end++ = *listener;
    }
    *end = '\0';
    evbuffer_add_printf(page->text, "echod_%s{listener=\"%s\"", page->family, escaped);
    if (label)
        evbuffer_add_printf(page->text, ",%s=\"%s\"", label, label_value);
    evbuffer_add_printf(page->text, "} %" PRIu64 "\n", value);
}

/* For each listener, the sum over the workers of the counter at `offset` in their tallies. */
static void put_sums(const struct page *page, size_t offset, const char *label,
                     const char *label_value)
{
    const struct counters *counters;
    TAILQ_FOREACH (counters, &page->registry->all, link) {
        uint64_t sum = 0;
        for (unsigned i = 0; i < page->registry->worker_count; i++)
            sum += *(const counter *)((const char *)&counters->by_worker[i] + offset);
        put_sample(page, counters->name, label, label_value, sum);
    }
}

static void put_sums_by_reason(const struct page *page, size_t offset, const char *const *names,
                               size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_sums(page, offset + i * sizeof(counter), "reason", names[i]);
}

static uint64_t count_accepted(const struct worker_counters *counts)
{
    return counts->accepted;
}

static uint64_t count_open(const struct worker_counters *counts)
{
    /* In this order, the difference cannot come out below zero. */
    uint64_t closed = 0;
    for (size_t i = 0; i < CLOSE_REASON_COUNT; i++)
        closed += counts->closed[i];
    return counts->accepted - closed;
}

static void put_by_worker(const struct page *page,
                          uint64_t (*count)(const struct worker_counters *))
{
    const struct counters *counters;
    TAILQ_FOREACH (counters, &page->registry->all, link) {
        for (unsigned i = 0; i < page->registry->worker_count; i++) {
            char worker[16];
            snprintf(worker, sizeof worker, "%u", i);
            put_sample(page, counters->name, "worker", worker, count(&counters->by_worker[i]));
        }
    }
}

static void put_connections(struct page *page, const struct http *http)
{
    begin_family(page, "connections_accepted_total", "counter", "Connections given to a worker.");
    put_by_worker(page, count_accepted);
    begin_family(page, "connections_open", "gauge", "Connections that are open now.");
    put_by_worker(page, count_open);
    begin_family(page, "connections_closed_total", "counter", "Connections that have ended.");
    put_sums_by_reason(page, offsetof(struct worker_counters, closed), close_reason_names,
                       CLOSE_REASON_COUNT);

    begin_family(page, "connections_refused_total", "counter",
                 "Connections that a limit kept out.");
    const struct counters *counters;
    TAILQ_FOREACH (counters, &page->registry->all, link)
        for (size_t i = 0; i < REFUSAL_COUNT; i++)
            put_sample(page, counters->name, "reason", refusal_names[i], counters->refused[i]);
    for (size_t i = 0; i < HTTP_REFUSAL_COUNT; i++)
        put_sample(page, "metrics", "reason", http_refusal_names[i], http_refusals(http, i));
}

static void put_traffic(struct page *page)
{
    begin_family(page, "received_bytes_total", "counter", "Payload read from clients.");
    put_sums(page, offsetof(struct worker_counters, received_bytes), NULL, NULL);
    begin_family(page, "sent_bytes_total", "counter", "Payload echoed to clients.");
    put_sums(page, offsetof(struct worker_counters, sent_bytes), NULL, NULL);
    begin_family(page, "datagrams_total", "counter", "Datagrams echoed.");
    put_sums(page, offsetof(struct worker_counters, datagrams), NULL, NULL);
    begin_family(page, "datagrams_dropped_total", "counter", "Datagrams read and not echoed.");
    put_sums_by_reason(page, offsetof(struct worker_counters, dropped), drop_reason_names,
                       DROP_REASON_COUNT);
}

static void put_tls(struct page *page, const struct listener_set *set)
{
    begin_family(page, "tls_handshakes_total", "counter", "TLS handshakes that began and ended.");
    put_sums(page, offsetof(struct worker_counters, handshakes_succeeded), "result", "success");
    put_sums(page, offsetof(struct worker_counters, handshakes_failed), "result", "failure");
    begin_family(page, "tls_certificate_expiry_timestamp_seconds", "gauge",
                 "When the listener's certificate expires.");
    for (size_t i = 0; i < set->listener_count; i++)
        if (set->listeners[i]->tls)
            put_sample(page, set->listeners[i]->name, NULL, NULL,
                       (uint64_t)tls_context_expiry(set->listeners[i]->tls));
}

static void put_process(struct page *page, const struct daemon *daemon)
{
    begin_family(page, "reloads_total", "counter", "Attempts to load the settings again.");
    evbuffer_add_printf(page->text,
                        "echod_reloads_total{result=\"success\"} %" PRIu64 "\n"
                        "echod_reloads_total{result=\"failure\"} %" PRIu64 "\n",
                        daemon->reloads_succeeded, daemon->reloads_failed);
    begin_family(page, "build_info", "gauge", "The versions in use. Always 1.");
    evbuffer_add_printf(
        page->text, "echod_build_info{version=\"%s\",libevent=\"%s\",openssl=\"%s\"} 1\n",
        PACKAGE_VERSION, event_get_version(), OpenSSL_version(OPENSSL_VERSION_STRING));
}

void metrics_write(struct daemon *daemon, struct evbuffer *text)
{
    counter_registry_prune(&daemon->server.registry);
    struct page page = { text, &daemon->server.registry, NULL };
    put_connections(&page, daemon->http);
    put_traffic(&page);
    put_tls(&page, daemon->listener_set);
    put_process(&page, daemon);
}
