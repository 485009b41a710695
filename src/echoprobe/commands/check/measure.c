/* The round trip and the rate of a stream's path. The bytes are plain lines, which pass even most
 * faulty paths, so that a fault is left for the test that explains it. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"

#include <stdlib.h>
#include <sys/param.h>

enum { LINE_SIZE = 16, ROUND_TRIPS = 3, FIRST_BLOCK = 1024, STREAM_SIZE = 2 * MEBIBYTE };

#define LONG_ENOUGH (250 * MILLISECOND)
/* For a path that cannot be measured. */
#define ASSUMED_BYTES_PER_SECOND 1e6

static nanos time_echo(struct checker *checker, struct transfer *transfer, uint64_t size)
{
    nanos began_at = waiter_now(&checker->waiter);
    return transfer_echo(checker, transfer, size) ? waiter_now(&checker->waiter) - began_at : NEVER;
}

static void measure(struct checker *checker, struct transfer *transfer)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        nanos time = time_echo(checker, transfer, LINE_SIZE);
        if (time == NEVER)
            return;
        checker->waiter.run->target->has_echoed = true;
        checker->round_trip = i == 0 ? time : MIN(checker->round_trip, time);
    }
    transfer->ignores_content = true;
    nanos time = 0;
    for (uint64_t size = FIRST_BLOCK; time < LONG_ENOUGH && transfer->end + size <= STREAM_SIZE;
         size *= 4) {
        time = time_echo(checker, transfer, size);
        if (time == NEVER)
            return;
        time = MAX(time - checker->round_trip, MILLISECOND);
        checker->bytes_per_second = (double)size / clock_seconds(time);
    }
}

/* Nothing echoes, the server is of another kind than the flags say, or the run cannot go on. */
static bool is_fatal(const struct checker *checker)
{
    const struct problem *problem = &checker->problem;
    bool has_no_echo = problem->offset == 0 && !checker->waiter.run->target->has_echoed;
    return problem_is_in_opening(problem) || problem->kind == PROBLEM_UNCLEAR ||
           (has_no_echo && (problem->hint || problem->kind == PROBLEM_SILENCE));
}

bool measure_stream(struct checker *checker)
{
    char *lines = malloc(STREAM_SIZE);
    if (!lines)
        return problem_set_own(&checker->problem);
    for (size_t i = 0; i < STREAM_SIZE; i++)
        lines[i] = "012345678901234\n"[i % LINE_SIZE];
    checker->bytes_per_second = ASSUMED_BYTES_PER_SECOND;
    struct transfer transfer = { .bytes = lines };
    if (transfer_open(checker, &transfer))
        measure(checker, &transfer);
    transfer_close(&transfer);
    free(lines);
    return !is_fatal(checker);
}
