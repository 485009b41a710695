/* The test that each connection gets only its own bytes. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"

#include <string.h>
#include <sys/param.h>

enum { FIRST_PIECE = 32 };

/* Each connection has a slice of the pattern, and all the slices fit one period of it. */
enum { SLICE_SIZE = 4000, ROUNDS = 4, SUCCESSORS = 4, SLICES = TRANSFERS_MAX + 2 * SUCCESSORS };

static bool has_foreign_bytes(const struct transfer *transfer)
{
    if (!transfer->session.reactor)
        return false;
    const char *slices = pattern_at(&transfer->session.reactor->run->target->pattern, 0);
    const char *found = memmem(slices, (size_t)SLICES * SLICE_SIZE, transfer->wrong_bytes,
                               sizeof transfer->wrong_bytes);
    return found && (uint64_t)(found - slices) / SLICE_SIZE != transfer->origin / SLICE_SIZE;
}

static size_t count_at_once(const struct checker *checker)
{
    return (size_t)MIN(checker->options->connections, TRANSFERS_MAX);
}

static bool talk_at_once(struct checker *checker)
{
    uint64_t piece = check_bytes_for(checker, 0.02, 64, (SLICE_SIZE - FIRST_PIECE) / ROUNDS);
    struct transfer transfers[TRANSFERS_MAX] = { 0 };
    bool is_good = true;
    size_t count = count_at_once(checker);
    size_t served = 0;
    /* Only an echo shows that a connection is served. */
    for (; served < count; served++) {
        transfers[served].origin = served * SLICE_SIZE;
        is_good = transfer_open(checker, &transfers[served]) &&
                  transfer_echo(checker, &transfers[served], FIRST_PIECE);
        if (!is_good)
            break;
    }
    for (int round = 0; is_good && round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++)
            transfers[i].end += piece;
        is_good = transfer_finish(checker, transfers, count);
    }
    checker->is_opening_tested = served > 0 && served < count;
    bool is_crossed = false;
    for (size_t i = 0; i < TRANSFERS_MAX; i++) {
        is_crossed |= has_foreign_bytes(&transfers[i]);
        transfer_close(&transfers[i]);
    }
    if (is_crossed)
        check_fail(checker, "one connection got the bytes of another");
    else if (served > 0 && served < count && checker->problem.kind != PROBLEM_WRONG_BYTE)
        check_fail(checker,
                   "the path served %zu connections at once, but not another; if that is "
                   "the server's limit, give -C %zu",
                   served, served);
    else if (!is_good)
        check_fail(checker, "the path does not serve %zu connections at once", count);
    return is_good;
}

/* A path that keeps its own connections or buffers for the next client may pass on what is left. */
static bool talk_in_turn(struct checker *checker, uint64_t origin)
{
    uint64_t size = check_limit_size(checker, check_bytes_for(checker, 0.05, 64, SLICE_SIZE));
    struct transfer leaver = { .origin = origin, .end = size, .is_reading_paused = true };
    struct transfer next = { .origin = origin + SLICE_SIZE };
    bool is_good = transfer_open(checker, &leaver) && transfer_send_all(checker, &leaver);
    transfer_close(&leaver);
    is_good = is_good && transfer_open(checker, &next) && transfer_echo(checker, &next, size);
    if (has_foreign_bytes(&next))
        check_fail(checker, "a new connection got the bytes of another that had left");
    else if (!is_good)
        check_fail(checker, "a new connection failed after another had left with its echo unread");
    transfer_close(&next);
    return is_good;
}

void test_cross_talk(struct checker *checker)
{
    bool is_good = talk_at_once(checker);
    for (uint64_t i = 0; is_good && i < SUCCESSORS; i++)
        is_good = talk_in_turn(checker, (TRANSFERS_MAX + 2 * i) * SLICE_SIZE);
    if (is_good)
        check_pass(checker, "%zu connections at once, and others in turn, each got their own bytes",
                   count_at_once(checker));
}
