/* The round trip and the rate of a stream's path. The bytes are plain lines, which pass even most
 * faulty paths, so that a fault is left for the test that explains it. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"

#include "echoprobe/net/surprise.h"

#include <stdlib.h>
#include <sys/param.h>

enum { LINE_SIZE = 16, ROUND_TRIPS = 3, FIRST_BLOCK = 1024, STREAM_SIZE = 2 * MEBIBYTE };

#define LINE "012345678901234\n"
#define LONG_ENOUGH (250 * MILLISECOND)
/* For a path that cannot be measured. */
#define ASSUMED_BYTES_PER_SECOND 1e6

static nanos time_echo(struct checker *checker, struct transfer *transfer, uint64_t size)
{
    nanos began_at = reactor_now(checker->reactor);
    return transfer_echo(checker, transfer, size) ? reactor_now(checker->reactor) - began_at
                                                  : NEVER;
}

static void measure(struct checker *checker, struct transfer *transfer)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        nanos time = time_echo(checker, transfer, LINE_SIZE);
        if (time == NEVER)
            return;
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
    return problem_is_in_opening(problem) || problem->kind == PROBLEM_UNCLEAR ||
           (problem->offset == 0 && !checker->reactor->evidence->has_echo);
}

/* Whether another line than the echo comes, once the client has sent one. */
static bool greets_when_asked(struct checker *checker)
{
    struct reactor *reactor = checker->reactor;
    struct session session;
    struct problem problem;
    ssize_t size = LINK_ENDED;
    if (blocking_open(reactor, &session, (struct link_request){ .skips_greeting = true },
                      &problem) &&
        blocking_read(&session, reactor_now(reactor) + checker->options->timeout / 4, &problem) ==
            LINK_AGAIN &&
        link_write(&session.link, LINE, LINE_SIZE, &problem) > 0)
        size = blocking_read(&session, reactor_now(reactor) + checker->options->timeout, &problem);
    session_close(&session, true);
    return size > 0 && *reactor->buffer != *LINE &&
           !surprise_is_known(reactor->buffer, (size_t)size);
}

bool measure_stream(struct checker *checker)
{
    char *lines = malloc(STREAM_SIZE);
    if (!lines)
        return problem_set_own(&checker->problem);
    for (size_t i = 0; i < STREAM_SIZE; i++)
        lines[i] = LINE[i % LINE_SIZE];
    checker->bytes_per_second = ASSUMED_BYTES_PER_SECOND;
    struct transfer transfer = { .bytes = lines };
    if (transfer_open(checker, &transfer))
        measure(checker, &transfer);
    transfer_close(&transfer);
    free(lines);
    checker->holds_greeting =
        checker->problem.kind == PROBLEM_GREETING && greets_when_asked(checker);
    return checker->holds_greeting || !is_fatal(checker);
}

static bool echoes_plain_line(struct checker *checker)
{
    if (uses_datagrams(checker->options))
        return measure_datagrams(checker);
    struct transfer transfer = { .bytes = LINE };
    bool has_echoed =
        transfer_open(checker, &transfer) && transfer_echo(checker, &transfer, LINE_SIZE);
    transfer_close(&transfer);
    return has_echoed;
}

bool blame_new_connections(struct checker *checker)
{
    enum { CONTROLS = 32 };
    const struct problem first = checker->problem;
    if (first.kind == PROBLEM_NONE || first.kind > PROBLEM_BROKEN || first.offset > 0 ||
        first.is_own)
        return false;
    int good = 0;
    while (good < CONTROLS && echoes_plain_line(checker))
        good++;
    if (good == CONTROLS || checker->problem.kind == PROBLEM_WRONG_BYTE) {
        checker->problem = first;
        return false;
    }
    checker->is_opening_tested = true;
    check_fail(checker, "%s, as with a dead backend",
               good > 0 ? "some new connections fail whatever they carry"
                        : "new connections fail too");
    return true;
}
