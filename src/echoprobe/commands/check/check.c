/* echoprobe check: whether a path carries a stream, or datagrams, faithfully. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/command.h"
#include "lib/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { STREAM = 1, UDP = 2, DTLS = 4 };

static const struct test {
    const char *name;
    unsigned transports;
    void (*run)(struct checker *);
} tests[] = {
    { "bytes", STREAM, test_bytes },
    { "sizes", STREAM, test_sizes },
    { "trickle", STREAM, test_trickle },
    { "duplex", STREAM, test_duplex },
    { "back-pressure", STREAM, test_back_pressure },
    { "half-close", STREAM, test_half_close },
    { "cross-talk", STREAM, test_cross_talk },
    { "look-alikes", STREAM, test_look_alikes },
    { "small-delay", STREAM, test_small_delay },
    { "empty", UDP, test_empty }, /* OpenSSL sends no empty record. */
    { "sizes", UDP | DTLS, test_datagram_sizes },
    { "burst", UDP | DTLS, test_burst },
    { "order", UDP | DTLS, test_order },
};

static const char *const result_names[] = { "ok", "warn", "FAIL" };

static bool fits(const struct test *test, const struct probe_options *options)
{
    if (options->udp)
        return test->transports & (options->dtls ? DTLS : UDP);
    return test->transports & STREAM;
}

static bool refuse_name(const char *flag, const char *name, const struct probe_options *options,
                        struct error *error)
{
    const char *names[COUNT_OF(tests) + 1] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (fits(&tests[i], options))
            names[count++] = tests[i].name;
    return fail(error, "%s has \"%.40s\", which is no test for this transport; use %s", flag, name,
                text_list_choices((char[TEXT_CHOICES_SIZE]){ 0 }, names));
}

/* Sets a bit for each test that the list names. */
static bool read_names(const char *flag, const char *list, const struct probe_options *options,
                       unsigned *named, struct error *error)
{
    char copy[ERROR_LINE_SIZE];
    snprintf(copy, sizeof copy, "%s", list ? list : "");
    for (char *rest = copy, *name; (name = strsep(&rest, ", "));) {
        size_t i = 0;
        while (i < COUNT_OF(tests) &&
               !(fits(&tests[i], options) && text_names_match(tests[i].name, name)))
            i++;
        if (i < COUNT_OF(tests))
            *named |= 1U << i;
        else if (*name)
            return refuse_name(flag, name, options, error);
    }
    return true;
}

/* A bit for each test to run. 0, with the error, if there is none. */
static unsigned choose_tests(const struct probe_options *options, struct error *error)
{
    unsigned chosen = 0;
    unsigned skipped = 0;
    if (!read_names("--only", options->only, options, &chosen, error) ||
        !read_names("--skip", options->skip, options, &skipped, error))
        return 0;
    for (size_t i = 0; !options->only && i < COUNT_OF(tests); i++)
        chosen |= (unsigned)fits(&tests[i], options) << i;
    if (!(chosen & ~skipped))
        fail(error, "--only and --skip leave no test to run");
    return chosen & ~skipped;
}

static bool settle(struct probe_options *options, struct error *error)
{
    return choose_tests(options, error) != 0;
}

/* False if the run cannot go on, for a cause that says nothing of the path. */
static bool run_test(struct run *run, struct checker *checker, const struct test *test)
{
    report_progress(run, "%s ...", test->name);
    checker->problem = (struct problem){ 0 };
    checker->result = CHECK_OK;
    test->run(checker);
    if (checker->problem.is_own || checker->problem.kind == PROBLEM_UNCLEAR) {
        run->problem = checker->problem;
        return false;
    }
    json_t *event = json_pack("{ssssss}", "name", test->name, "result",
                              result_names[checker->result], "detail", checker->detail);
    json_array_append(json_object_get(run->result, "tests"), event);
    report_event(run, "test", event);
    json_decref(event);
    if (checker->result == CHECK_FAIL && run->problem.kind == PROBLEM_NONE)
        problem_set(&run->problem, PROBLEM_VERDICT, "the path failed: %s", test->name);
    else if (checker->result == CHECK_FAIL)
        problem_append(&run->problem, ", %s", test->name);
    return true;
}

static void run_check(struct run *run)
{
    struct checker *checker = calloc(1, sizeof *checker);
    if (!checker) {
        problem_set_own(&run->problem);
        return;
    }
    checker->waiter.run = run;
    checker->options = run->options;
    report_set(run, "tests", json_array());
    run->has_summary = run->options->udp ? measure_datagrams(checker) : measure_stream(checker);
    if (!run->has_summary)
        run->problem = checker->problem;
    unsigned chosen = run->has_summary ? choose_tests(run->options, &(struct error){ 0 }) : 0;
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (chosen & 1U << i && !run_test(run, checker, &tests[i]))
            break;
    report_pause(run, checker->waiter.clock.paused);
    free(checker);
}

static void print_test(const char *name, const json_t *test, const json_t *result)
{
    if (json_array_size(json_object_get(result, "tests")) == 1)
        printf("CHECK %s port %.0f over %s\n", text_at(result, "host"), number_at(result, "port"),
               text_at(result, "transport"));
    printf("%-5s %-14s %s\n", text_at(test, "result"), text_at(test, "name"),
           text_at(test, "detail"));
}

static void print_summary(const json_t *result)
{
    const json_t *done = json_object_get(result, "tests");
    size_t counts[COUNT_OF(result_names)] = { 0 };
    for (size_t i = 0; i < json_array_size(done); i++)
        for (size_t kind = 0; kind < COUNT_OF(result_names); kind++)
            counts[kind] +=
                text_equal(text_at(json_array_get(done, i), "result"), result_names[kind]);
    printf("%zu passed, %zu warned, %zu failed\n", counts[CHECK_OK], counts[CHECK_WARN],
           counts[CHECK_FAIL]);
}

const struct command check_command = {
    .name = "check",
    .summary = "Test whether the path carries a stream, or datagrams, faithfully",
    .example = "--skip half-close proxy.example 8007",
    .flags =
        (const struct flag_use[]){
            { "only", NULL, "run only these, such as bytes,half-close" },
            { "skip", NULL, "run all but these" },
            { "timeout", "5", "for opening, and for any byte to move" },
            { 0 },
        },
    .settle = settle,
    .run = run_check,
    .print_event = print_test,
    .print_summary = print_summary,
};
