/* The tests that ask whether a path depends on the pace at which a stream is sent and read. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"

#include <inttypes.h>
#include <sys/param.h>

void test_trickle(struct checker *checker)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    int awaited = check_round_trips_for(checker, 1, 3, (int)sizeof letters / 2);
    struct transfer transfer = { .bytes = letters };
    bool is_good = transfer_open(checker, &transfer);
    for (int i = 0; is_good && i < awaited; i++)
        is_good = transfer_echo(checker, &transfer, 1);
    while (is_good && transfer.end < sizeof letters - 1) {
        transfer.end++;
        is_good = transfer_continue(checker, &transfer, 5 * MILLISECOND);
    }
    if (is_good && transfer_finish(checker, &transfer, 1))
        check_pass(checker, "single bytes came back one by one");
    else if (checker->problem.kind == PROBLEM_SILENCE)
        check_fail(checker, "the path holds a single byte back, as if for a whole line or buffer");
    else
        check_fail(checker, "the path mishandles bytes that come one by one");
    transfer_close(&transfer);
}

/* Sends with no pause that a path could take for the end of a message, until an echo comes. */
static bool hears_while_sending(struct checker *checker, struct transfer *transfer)
{
    const nanos gap = 2 * MILLISECOND;
    uint64_t piece = check_bytes_for(checker, clock_seconds(gap) / 2, 1, 1024);
    nanos deadline = reactor_now(checker->reactor) + checker->options->timeout;
    while (transfer->received == 0) {
        if (reactor_now(checker->reactor) >= deadline)
            return problem_set(&checker->problem, PROBLEM_SILENCE,
                               "no byte came back in %g s of sending",
                               clock_seconds(checker->options->timeout));
        transfer->end += piece;
        if (!transfer_continue(checker, transfer, gap))
            return false;
    }
    return true;
}

void test_duplex(struct checker *checker)
{
    struct transfer transfer = { 0 };
    /* With --size, each message waits for its echo, which takes longer. */
    uint64_t size =
        check_bytes_for(checker, 2, 4096,
                        MIN(1024 * check_limit_size(checker, UINT32_MAX), (uint64_t)32 * MEBIBYTE));
    if (!transfer_open(checker, &transfer) || !hears_while_sending(checker, &transfer))
        check_fail(checker, "the path carries only one direction at a time");
    else if (!transfer_echo(checker, &transfer, size))
        check_fail(checker, "the path fails when both directions are at full speed");
    else
        check_pass(checker, "%" PRIu64 " bytes went both ways at once", transfer.end);
    transfer_close(&transfer);
}

/* Sends until the path takes no more, all is sent, or the time is up. The time is limited because
 * a path that discards slowly never blocks. */
static bool fill(struct checker *checker, struct transfer *transfer, bool *was_blocked)
{
    const nanos quiet = MAX(500 * MILLISECOND, 3 * checker->round_trip);
    nanos deadline = reactor_now(checker->reactor) + quiet;
    const nanos last_deadline = deadline + 15 * SECOND;
    while (transfer->sent < transfer->end && deadline <= last_deadline) {
        *was_blocked = reactor_now(checker->reactor) >= deadline;
        if (*was_blocked)
            break;
        uint64_t before = transfer->sent;
        if (!transfer_step(checker, transfer, 1, deadline))
            return false;
        if (transfer->sent > before)
            deadline = reactor_now(checker->reactor) + quiet;
    }
    return true;
}

void test_back_pressure(struct checker *checker)
{
    /* More than the socket buffers of a few hops hold. */
    const uint64_t most = (uint64_t)128 * MEBIBYTE;
    struct transfer transfer = { .end = check_limit_size(checker,
                                                         check_bytes_for(checker, 10, 16384, most)),
                                 .is_reading_paused = true };
    bool was_blocked = false;
    bool is_good = transfer_open(checker, &transfer) && fill(checker, &transfer, &was_blocked);
    uint64_t taken = transfer.sent;
    /* A write that TLS has begun must be finished. */
    transfer.end = MIN(transfer.end, taken + PATTERN_SPAN);
    is_good = is_good && transfer_continue(checker, &transfer, SECOND);
    transfer.is_reading_paused = false;
    if (!is_good || !transfer_finish(checker, &transfer, 1))
        check_fail(checker, "the path drops bytes or the connection when the client does not read");
    else if (was_blocked)
        check_pass(checker,
                   "sending without reading blocked after %" PRIu64 " bytes, and none was lost",
                   taken);
    else if (taken == most)
        check_warn(checker,
                   "sending %" PRIu64
                   " bytes without reading never blocked, so the path may buffer without a bound",
                   taken);
    else
        check_pass(checker, "%" PRIu64 " bytes were sent without reading, and none was lost; %s",
                   taken,
                   taken == (uint64_t)checker->options->size
                       ? "-s allows no more"
                       : "the link is too slow to fill every buffer");
    transfer_close(&transfer);
}
