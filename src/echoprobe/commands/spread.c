/* echoprobe spread: which instances answer behind a load balancer, by their greetings. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/traffic.h"
#include "echoprobe/report/figures.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Among so many connections, a balancer that picks at random keeps within the default tolerance. */
enum { DEFAULT_COUNT = 100, DEFAULT_COUNT_FOR_SHARES = 2000, DEFAULT_TOLERANCE = 5 };

struct tally {
    struct run *run;
    json_t *by_name; /* each instance's row of the result */
    uint64_t connections;
};

/* Only the start of the pattern, up to any wildcard, can be compared with a name. */
static bool check_expectations_agree(const struct probe_options *options, struct error *error)
{
    const char *pattern = options->expect_greeting;
    size_t length = pattern ? strcspn(pattern, "*?[\\ ") : 0;
    for (size_t i = 0; length > 0 && i < options->expect_share.count; i++) {
        const struct expected_share *share = &options->expect_share.items[i];
        bool is_whole_word = !pattern[length] || pattern[length] == ' ';
        if (share->percent > 0 && (strncmp(share->instance, pattern, length) != 0 ||
                                   (is_whole_word && share->instance[length])))
            return fail(error,
                        "--expect-share has %.80s, which --expect-greeting \"%.80s\" rules out",
                        share->instance, pattern);
    }
    return true;
}

static bool settle(struct probe_options *options, struct error *error)
{
    options->greeting = true;
    options->mode = MODE_CONNECT;
    if (!options->count && !options->duration)
        options->count = options->expect_share.count ? DEFAULT_COUNT_FOR_SHARES : DEFAULT_COUNT;
    if (options->tolerance >= 0 && !options->expect_share.count)
        return fail(error, "--tolerance needs --expect-share");
    if (options->tolerance < 0)
        options->tolerance = DEFAULT_TOLERANCE;
    return check_expectations_agree(options, error);
}

static void count(struct tally *tally, const struct link *link, const char *key)
{
    report_progress(tally->run->report, "%" PRIu64 " connections, %zu instances",
                    ++tally->connections, json_object_size(tally->by_name));
    if (link->step != STEP_OPEN)
        return;
    const char *name = INSTANCE_OF(link->greeting);
    if (!json_object_get(tally->by_name, name))
        json_object_set_new(tally->by_name, name,
                            json_pack("{sssi}", "name", name, "connections", 0));
    json_t *row = json_object_get(tally->by_name, name);
    json_object_set_new(row, key, json_integer(json_integer_value(json_object_get(row, key)) + 1));
}

static void on_result(void *tally, const struct link *link, const struct message_result *result)
{
    count(tally, link, result->outcome == MESSAGE_RETURNED ? "connections" : "failed");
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
    report_set(run->report, "instances", instances);
    run->evidence.instances = json_object_get(run->report->result, "instances");
    free(rows);
}

static void run_spread(struct run *run)
{
    if (!run_has_descriptors(run, 0, run->options->connections))
        return;
    struct tally tally = { .run = run, .by_name = json_object() };
    run->target->takes_turns = true;
    traffic_run(run->reactor, (struct traffic){ .observer = { NULL, on_result, on_failure, &tally },
                                                .continues_after_failure = true });
    report_instances(run, tally.by_name, run->evidence.connections.served);
    figures_report_connections(run->report, &run->evidence);
    figures_report_messages(run->report, &run->evidence);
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
    figures_print_connections(result);
    putchar('\n');
    figures_print_messages(result);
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
            { "expect-share", NULL, "such as a=70,b=30, or a,b,c; makes -c 2000" },
            { "tolerance", NULL, "percentage points that a share may be off (5)" },
            { 0 },
        },
    .settle = settle,
    .run = run_spread,
    .print_summary = print_summary,
};
