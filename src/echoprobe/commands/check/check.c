/* echoprobe check: whether a path carries a stream, or datagrams, faithfully. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/command.h"
#include "lib/base/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    TCP = 1 << TRANSPORT_TCP,
    TLS = 1 << TRANSPORT_TLS,
    UDP = 1 << TRANSPORT_UDP,
    DTLS = 1 << TRANSPORT_DTLS,
    STREAM = TCP | TLS,
};

/* What a path must carry for a test to make sense, and which test finds that it does not. */
enum { ANY_BYTE = 1, ANY_SIZE = 2 };

enum { SIZE_MIN = 64 };

static const struct test {
    const char *name;
    void (*run)(struct checker *);
    unsigned transports;
    unsigned needs;
    unsigned proves;
    bool is_of_greeting;
    bool is_repeated; /* It is cheap, and only some nodes of a pool may fail it. */
} tests[] = {
    { "bytes", test_bytes, STREAM, .proves = ANY_BYTE, .is_repeated = true },
    { "sizes", test_sizes, STREAM, .needs = ANY_BYTE, .proves = ANY_SIZE },
    { "trickle", test_trickle, STREAM, .needs = 0 },
    { "duplex", test_duplex, STREAM, .needs = ANY_BYTE | ANY_SIZE },
    { "back-pressure", test_back_pressure, STREAM, .needs = ANY_BYTE | ANY_SIZE },
    { "half-close", test_half_close, STREAM, .needs = ANY_BYTE | ANY_SIZE, .is_repeated = true },
    { "cross-talk", test_cross_talk, STREAM, .needs = ANY_BYTE | ANY_SIZE },
    { "look-alikes", test_look_alikes, STREAM, .needs = ANY_BYTE },
    { "small-delay", test_small_delay, STREAM, .needs = ANY_BYTE | ANY_SIZE },
    { "split-hello", test_split_hello, TLS, .needs = ANY_BYTE },
    { "server-first", test_server_first, STREAM, .is_of_greeting = true },
    { "empty", test_empty, UDP, .needs = 0 }, /* OpenSSL sends no empty record. */
    { "sizes", test_datagram_sizes, UDP | DTLS, .needs = 0 },
    { "cross-talk", test_datagram_cross_talk, UDP, .needs = 0 }, /* DTLS drops a stranger's. */
    { "burst", test_burst, UDP | DTLS, .needs = 0 },
    { "order", test_order, UDP | DTLS, .needs = 0 },
};

static const char *const result_names[] = { "ok", "warn", "FAIL", "skipped" };

static bool fits(const struct test *test, const struct probe_options *options)
{
    return test->transports & 1U << options->transport &&
           (!test->is_of_greeting || options->greeting);
}

static bool refuse_name(const char *flag, const char *name, const struct probe_options *options,
                        struct error *error)
{
    const char *names[COUNT_OF(tests) + 1] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (fits(&tests[i], options))
            names[count++] = tests[i].name;
    return fail(error, "%s has \"%.40s\", which is no test with these flags; use %s", flag, name,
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
    if (options->size && options->size < SIZE_MIN)
        return fail(error, "--size is %ld; check needs at least %d", options->size, SIZE_MIN);
    return choose_tests(options, error) != 0;
}

/* The earlier test whose failure this one would only repeat, or NULL. */
static const char *find_cause(const struct checker *checker, const struct test *test,
                              unsigned failed)
{
    if (checker->holds_greeting)
        return test->is_of_greeting ? NULL : "server-first";
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (failed & 1U << i && tests[i].proves & test->needs)
            return tests[i].name;
    return checker->lost_connection;
}

static void run_rounds(struct checker *checker, const struct test *test)
{
    int rounds = test->is_repeated ? check_round_trips_for(checker, 0.5, 3, 8) : 1;
    int passed = 0;
    for (; passed < rounds; passed++) {
        checker->problem = (struct problem){ 0 };
        test->run(checker);
        if (checker->result != CHECK_OK)
            break;
    }
    size_t length = strlen(checker->detail);
    if (passed > 0 && passed < rounds)
        snprintf(checker->detail + length, sizeof checker->detail - length,
                 "; earlier connections passed, so only some nodes of the path may do this");
}

/* False if the run cannot go on, for a cause that says nothing of the path. */
static bool run_test(struct run *run, struct checker *checker, const struct test *test,
                     const char *cause)
{
    report_progress(run->report, "%s ...", test->name);
    checker->problem = (struct problem){ 0 };
    checker->is_opening_tested = false;
    checker->result = cause ? CHECK_SKIPPED : CHECK_OK;
    if (cause)
        snprintf(checker->detail, sizeof checker->detail, "it would only repeat the failure of %s",
                 cause);
    else
        run_rounds(checker, test);
    if (checker->result == CHECK_FAIL && blame_new_connections(checker))
        checker->lost_connection = test->name;
    if (checker->problem.is_own || checker->problem.kind == PROBLEM_UNCLEAR) {
        reactor_fail(run->reactor, &checker->problem);
        return false;
    }
    report_event(run->report, "test", "tests",
                 json_pack("{ssssss}", "name", test->name, "result", result_names[checker->result],
                           "detail", checker->detail));
    char *failed = run->evidence.failed_tests;
    size_t length = strlen(failed);
    if (checker->result == CHECK_FAIL)
        snprintf(failed + length, sizeof run->evidence.failed_tests - length, "%s%s",
                 length ? ", " : "", test->name);
    return true;
}

static void run_check(struct run *run)
{
    const struct probe_options *options = run->options;
    struct checker checker = { .reactor = run->reactor, .options = options };
    report_set(run->report, "tests", json_array());
    bool is_measured =
        uses_datagrams(options) ? measure_datagrams(&checker) : measure_stream(&checker);
    const struct problem early = checker.problem;
    unsigned chosen = is_measured ? choose_tests(options, &(struct error){ 0 }) : 0;
    unsigned failed = 0;
    unsigned proven = 0;
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        if (!(chosen & 1U << i))
            continue;
        if (!run_test(run, &checker, &tests[i], find_cause(&checker, &tests[i], failed)))
            break;
        failed |= (unsigned)(checker.result == CHECK_FAIL) << i;
        proven |= tests[i].proves;
    }
    run->report->has_summary = is_measured;
    /* A fault in the measuring that no test has explained stands, unless its test was left out. */
    bool has_left_out = options->only || proven != (ANY_BYTE | ANY_SIZE);
    if (!failed && (!is_measured || !has_left_out || checker.holds_greeting))
        problem_keep(&run->evidence.failure, &early);
}

static void print_test(const char *name, const json_t *test, const json_t *result)
{
    if (json_array_size(json_object_get(result, "tests")) == 1)
        printf("CHECK %s port %.0f over %s\n", text_at(result, "host"), number_at(result, "port"),
               text_at(result, "transport"));
    const char *outcome = text_at(test, "result");
    printf("%-5s %-*s %s\n", outcome, strlen(outcome) > 5 ? 12 : 14, text_at(test, "name"),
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
    printf("%zu passed, %zu warned, %zu failed", counts[CHECK_OK], counts[CHECK_WARN],
           counts[CHECK_FAIL]);
    printf(counts[CHECK_SKIPPED] ? ", %zu skipped\n" : "\n", counts[CHECK_SKIPPED]);
}

const struct command check_command = {
    .name = "check",
    .summary = "Test whether the path carries a stream, or datagrams, faithfully",
    .example = "--skip half-close proxy.example 8007",
    .flags =
        (const struct flag_use[]){
            { "only", NULL, "run only these, such as bytes,half-close" },
            { "skip", NULL, "run all but these" },
            { "connections", "8", "the most at once, for a small device" },
            { "size", NULL, "of the largest message, likewise" },
            { "timeout", "5", "for opening, and for any byte to move" },
            { 0 },
        },
    .settle = settle,
    .run = run_check,
    .print_event = print_test,
    .print_summary = print_summary,
};
