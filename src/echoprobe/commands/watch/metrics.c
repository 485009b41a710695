#include "echoprobe/commands/watch/metrics.h"

#include "lib/base/socket.h"
#include "lib/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const double bucket_limits[] = { 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                        0.05,   0.1,     0.25,   0.5,   1,      2.5,   5 };

struct page {
    struct evbuffer *text;
    const char *target;
    const char *name; /* of the metric that is being written */
    bool has_failed;
};

static void begin_metric(struct page *page, const char *name, const char *type, const char *help)
{
    page->name = name;
    page->has_failed |=
        evbuffer_add_printf(page->text, "# HELP echoprobe_%s %s\n# TYPE echoprobe_%s %s\n", name,
                            help, name, type) < 0;
}

/* `labels` is empty, or starts with a comma. */
static void put_sample(struct page *page, const char *suffix, const char *labels, double value)
{
    page->has_failed |= evbuffer_add_printf(page->text, "echoprobe_%s%s{target=\"%s\"%s} %.15g\n",
                                            page->name, suffix, page->target, labels, value) < 0;
}

static void put_results(struct page *page, struct failure_count count)
{
    put_sample(page, "", ",result=\"ok\"", (double)(count.tried - count.failed));
    put_sample(page, "", ",result=\"failed\"", (double)count.failed);
}

static void put_histogram(struct page *page, const struct histogram *times)
{
    for (size_t i = 0; i < COUNT_OF(bucket_limits); i++) {
        char label[32];
        snprintf(label, sizeof label, ",le=\"%g\"", bucket_limits[i]);
        put_sample(page, "_bucket", label,
                   (double)histogram_count_well_below(times, (nanos)(bucket_limits[i] * SECOND)));
    }
    put_sample(page, "_bucket", ",le=\"+Inf\"", (double)times->count);
    put_sample(page, "_sum", "", times->sum / SECOND);
    put_sample(page, "_count", "", (double)times->count);
}

static const char *write_page(void *context, struct evbuffer *text)
{
    const struct outages *outages = ((struct metrics *)context)->outages;
    const struct run *run = outages->run;
    const struct outage_findings *findings = &run->evidence.outages;
    nanos so_far = outages->is_under_way ? outages->last_failed_at - outages->first_tick.at : 0;
    char target[2 * TARGET_TEXT_SIZE];
    struct page page = { text, .target = text_escape_label(
                                   target, TARGET_TEXT(run->options, run->target->port)) };

    begin_metric(&page, "up", "gauge", "1 while every message is echoed, and 0 in an outage.");
    if (outages->is_under_way || findings->new_connections.tried > 0)
        put_sample(&page, "", "", !outages->is_under_way);
    begin_metric(&page, "messages_total", "counter", "Messages on the open connections.");
    put_results(&page, findings->messages);
    begin_metric(&page, "connections_total", "counter", "New connections, each with one message.");
    put_results(&page, findings->new_connections);
    begin_metric(&page, "outages_total", "counter", "Outages that have begun.");
    put_sample(&page, "", "", (double)(findings->count + outages->is_under_way));
    begin_metric(&page, "outage_seconds_total", "counter", "Time spent in outages.");
    put_sample(&page, "", "", clock_seconds(findings->total + so_far));
    begin_metric(&page, "round_trip_seconds", "histogram", "Round trips on the open connections.");
    put_histogram(&page, &findings->round_trips);
    return page.has_failed ? "there is no memory for the page" : NULL;
}

/* -1, with errno. */
static int listen_on(struct address *address)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    int fd = socket(native.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
        (address_is_ipv4(address) || socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
        bind(fd, &native.any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        address_of_socket(address, fd))
        return fd;
    socket_abandon(fd);
    return -1;
}

bool metrics_open(struct metrics *metrics, const struct outages *outages)
{
    static const struct http_page pages[] = { { "/metrics", HTTP_PROMETHEUS_TYPE, write_page },
                                              { 0 } };
    struct run *run = outages->run;
    struct address address = run->options->metrics.address;
    if ((metrics->fd = listen_on(&address)) < 0) {
        const char *cause = strerror(errno);
        return problem_set(&run->evidence.failure, PROBLEM_CONNECT,
                           "--metrics cannot listen on %s: %s", ADDRESS_TEXT(&address), cause);
    }
    metrics->outages = outages;
    metrics->http = (struct http_server){ .pages = pages,
                                          .not_found = "the metrics are at /metrics",
                                          .context = metrics };
    admin_server_open(&metrics->http.server, &http_protocol, run->reactor->base);
    admin_server_listen(&metrics->http.server, &metrics->fd, 1);
    report_event(run->report, "metrics", NULL,
                 json_pack("{ss}", "address", ADDRESS_TEXT(&address)));
    return true;
}

void metrics_close(struct metrics *metrics)
{
    admin_server_close(&metrics->http.server);
    if (metrics->outages)
        close(metrics->fd);
}
