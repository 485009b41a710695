/* echoprobe spread: which instances answer behind a load balancer, by their greetings. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/verdict.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_COUNT = 100 };

struct tally {
    struct run *run;
    json_t *by_name; /* each instance's row of the result */
    uint64_t connections;
};

static bool settle(struct probe_options *options, struct error *error)
{
    options->greeting = true;
    options->mode = MODE_CONNECT;
    if (!options->count && !options->duration)
        options->count = DEFAULT_COUNT;
    return true;
}

static void count(struct tally *tally, const struct link *link, const char *key)
{
    report_progress(tally->run, "%" PRIu64 " connections, %zu instances", ++tally->connections,
                    json_object_size(tally->by_name));
    if (link->step != STEP_OPEN)
        return;
    const char *start = link->greeting + strspn(link->greeting, " ");
    char name[GREETING_KEPT];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, " "), start);
    if (!json_object_get(tally->by_name, name))
        json_object_set_new(tally->by_name, name,
                            json_pack("{sssi}", "name", name, "connections", 0));
    json_t *row = json_object_get(tally->by_name, name);
    json_object_set_new(row, key, json_integer(json_integer_value(json_object_get(row, key)) + 1));
}

static void on_result(void *tally, const struct link *link, const struct message_result *result)
{
    count(tally, link, result->outcome == OUTCOME_RETURNED ? "connections" : "failed");
}

static void on_failure(void *tally, const struct link *link)
{
    count(tally, link, "failed");
}

static int compare_rows(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left;
    const json_t *b = *(json_t *const *)right;
    double difference = number_at(b, "connections") - number_at(a, "connections");
    if (difference != 0)
        return difference < 0 ? -1 : 1;
    return strverscmp(text_at(a, "name"), text_at(b, "name"));
}

static void report_instances(struct run *run, json_t *by_name, uint64_t total)
{
    json_t **rows = calloc(json_object_size(by_name) + 1, sizeof(json_t *));
    if (!rows)
        return;
    size_t count = 0;
    for (void *each = json_object_iter(by_name); each; each = json_object_iter_next(by_name, each))
        rows[count++] = json_object_iter_value(each);
    qsort(rows, count, sizeof(json_t *), compare_rows);

    json_t *instances = json_array();
    for (size_t i = 0; i < count; i++) {
        double percent = total ? 100 * number_at(rows[i], "connections") / (double)total : 0;
        json_object_set_new(rows[i], "percent", json_real(percent));
        json_array_append(instances, rows[i]);
    }
    report_set(run, "instances", instances);
    free(rows);
}

static void run_spread(struct run *run)
{
    const struct probe_options *options = run->options;
    if (!target_check_descriptors(1, options->connections, &run->problem))
        return;
    struct tally tally = { .run = run, .by_name = json_object() };
    struct share share = { .target = run->target,
                           .observer = { NULL, on_result, on_failure, &tally },
                           .connections = options->connections,
                           .count = options->count ? options->count : -1,
                           .rate = options_message_rate(options),
                           .continues_after_failure = true,
                           .is_interrupted = run->is_interrupted };
    driver_run(&share);
    report_instances(run, tally.by_name, share.totals.served);
    totals_report_connections(run, &share.totals);
    totals_report_messages(run, &share.totals);
    json_decref(tally.by_name);
}

static void print_summary(const json_t *result)
{
    const json_t *instances = json_object_get(result, "instances");
    for (size_t i = 0; i < json_array_size(instances); i++) {
        const json_t *row = json_array_get(instances, i);
        printf("%8.0f %5.1f%%  %s", number_at(row, "connections"), number_at(row, "percent"),
               text_at(row, "name"));
        if (number_at(row, "failed") > 0)
            printf("  (%.0f failed)", number_at(row, "failed"));
        putchar('\n');
    }
    printf("%.0f connections ", number_at(result, "connections_opened"));
    totals_print_connections(result);
    putchar('\n');
    totals_print_messages(result);
}

const struct command spread_command = {
    .name = "spread",
    .summary = "Count which instances answer behind a load balancer",
    .example = "-c 1000 balancer.example 8007",
    .flags =
        (const struct flag_use[]){
            { "count", NULL, "make N connections (100, unless -d is given)" },
            { "duration", NULL, "stop after this long" },
            { "connections", "1", "at once" },
            { "interval", NULL, "between connections" },
            { "size", "64", "of the message on each connection" },
            { "timeout", "5", "for opening, and for each echo" },
            { 0 },
        },
    .settle = settle,
    .run = run_spread,
    .print_summary = print_summary,
};
