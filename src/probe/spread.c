#include "probe/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct instance {
    const char *name;
    json_int_t count;
};

static void on_opened(void *tally, const struct link *link)
{
    const char *start = link->greeting + strspn(link->greeting, " ");
    char name[GREETING_KEPT];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, " "), start);
    json_int_t count = json_integer_value(json_object_get(tally, name));
    json_object_set_new(tally, name, json_integer(count + 1));
}

static int compare_instances(const void *left, const void *right)
{
    const struct instance *a = left;
    const struct instance *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strverscmp(a->name, b->name);
}

static void report_instances(struct report *report, json_t *tally, uint64_t total)
{
    struct instance *instances = calloc(json_object_size(tally) + 1, sizeof *instances);
    if (!instances)
        return;
    size_t count = 0;
    for (void *each = json_object_iter(tally); each; each = json_object_iter_next(tally, each))
        instances[count++] = (struct instance){ json_object_iter_key(each),
                                                json_integer_value(json_object_iter_value(each)) };
    qsort(instances, count, sizeof *instances, compare_instances);

    json_t *rows = json_array();
    for (const struct instance *each = instances; each < instances + count; each++) {
        double percent = 100.0 * (double)each->count / (double)total;
        report_say(report, "%8" JSON_INTEGER_FORMAT " %5.1f%%  %s\n", each->count, percent,
                   each->name);
        json_array_append_new(rows, json_pack("{sssIsf}", "name", each->name, "connections",
                                              each->count, "percent", percent));
    }
    report_set(report, "instances", rows);
    free(instances);
}

int command_spread(const struct run *run)
{
    const struct probe_options *options = run->target->options;
    json_t *tally = json_object();
    double rate =
        options->interval ? (double)options->connections / clock_seconds(options->interval) : 0;
    struct share share = { .target = run->target,
                           .observer = { .opened = on_opened, .context = tally },
                           .connections = options->connections,
                           .count = options->count ? options->count : -1,
                           .rate = rate,
                           .is_interrupted = run->is_interrupted };
    driver_run(&share);

    const struct totals *totals = &share.totals;
    report_instances(run->report, tally, totals->opened);
    report_say(run->report, "%" PRIu64 " connections opened, %" PRIu64 " failed\n", totals->opened,
               totals->failed_to_open);
    report_count(run->report, "connections_opened", totals->opened);
    report_count(run->report, "connections_failed", totals->failed_to_open);
    json_decref(tally);
    return report_totals(run->report, totals, options);
}
