#include "echoprobe/commands/check/transfer.h"

#include "echoprobe/net/mismatch.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { SOCKET_BUFFER_SIZE = 64 * 1024 };

bool transfer_open(struct checker *checker, struct transfer *transfer)
{
    struct problem problem;
    transfer->request.buffer_size = SOCKET_BUFFER_SIZE;
    if (blocking_open(checker->reactor, &transfer->session, transfer->request, &problem))
        return true;
    checker->problem = problem;
    return false;
}

void transfer_close(struct transfer *transfer)
{
    session_close(&transfer->session, transfer->received < transfer->end);
}

static uint64_t count_sendable(const struct checker *checker, const struct transfer *transfer)
{
    uint64_t window_end = transfer->received + check_limit_size(checker, UINT32_MAX);
    return MIN(MIN(transfer->end, window_end) - transfer->sent, PATTERN_SPAN);
}

static const char *stream_at(const struct transfer *transfer, uint64_t offset)
{
    return transfer->bytes ? transfer->bytes + offset
                           : pattern_at(&transfer->session.reactor->run->target->pattern,
                                        transfer->origin + offset);
}

static bool add_offset(struct problem *problem, const struct transfer *transfer)
{
    if (!problem_is_in_opening(problem))
        problem_append(problem, ", after %" PRIu64 " of %" PRIu64 " bytes had come back",
                       transfer->received, transfer->sent);
    return problem_set_offset(problem, transfer->received);
}

static bool write_some(struct checker *checker, struct transfer *transfer)
{
    if (count_sendable(checker, transfer) == 0)
        return true;
    ssize_t size = link_write(&transfer->session.link, stream_at(transfer, transfer->sent),
                              count_sendable(checker, transfer), &checker->problem);
    transfer->sent += size > 0 ? (size_t)size : 0;
    return size != LINK_ENDED || add_offset(&checker->problem, transfer);
}

/* Says how the stream goes on after the first wrong byte, where that tells the kind of damage. */
static void explain_mismatch(struct problem *problem, struct transfer *transfer,
                             const struct comparison *comparison)
{
    enum { MATCH = 4 };
    size_t good = problem->offset - comparison->offset;
    const char *got = comparison->got + good;
    const char *expected = comparison->expected + good;
    size_t got_size = comparison->got_size - good;
    size_t expected_size = comparison->expected_size - good;
    if (got_size >= sizeof transfer->wrong_bytes)
        memcpy(transfer->wrong_bytes, got, sizeof transfer->wrong_bytes);
    if (got_size <= MATCH || expected_size <= MATCH)
        return;
    if (*got == (*expected & 0x7f))
        problem_append(problem, " (the top bit is cleared)");
    else if (memcmp(got + 1, expected, MATCH) == 0)
        problem_append(problem, " (a byte is inserted)");
    else if (memcmp(got + 1, expected + 1, MATCH) != 0 &&
             memmem(expected, expected_size, got, MATCH))
        problem_append(problem, " (bytes are missing, or out of order)");
}

static bool read_some(struct checker *checker, struct transfer *transfer)
{
    char *buffer = checker->reactor->buffer;
    do {
        ssize_t size = link_read(&transfer->session.link, buffer, PATTERN_SPAN, &checker->problem);
        if (size < 0)
            return size == LINK_AGAIN || add_offset(&checker->problem, transfer);
        const struct comparison comparison = {
            transfer->received,
            stream_at(transfer, transfer->received),
            MIN(transfer->sent - MIN(transfer->received, transfer->sent), PATTERN_SPAN),
            buffer,
            (size_t)size,
            checker->options
        };
        if (!transfer->ignores_content && !mismatch_check_stream(&comparison, &checker->problem)) {
            explain_mismatch(&checker->problem, transfer, &comparison);
            return false;
        }
        transfer->received += (size_t)size;
        checker->reactor->evidence->has_echo |= transfer->received == transfer->end;
    } while (link_has_buffered(&transfer->session.link));
    return true;
}

bool transfer_step(struct checker *checker, struct transfer *transfers, size_t count, nanos until)
{
    struct awaited_socket sockets[TRANSFERS_MAX];
    for (size_t i = 0; i < count; i++) {
        short wanted = (short)((transfers[i].is_reading_paused ? 0 : EV_READ) |
                               (count_sendable(checker, &transfers[i]) > 0 ? EV_WRITE : 0));
        sockets[i] = (struct awaited_socket){ &transfers[i].session, wanted, 0 };
    }
    if (!blocking_wait(checker->reactor, sockets, count, until, &checker->problem))
        return false;
    /* Reading comes first, since what a server sent before it hung up may say why. */
    for (size_t i = 0; i < count; i++)
        if ((sockets[i].ready & EV_READ && !read_some(checker, &transfers[i])) ||
            (sockets[i].ready && !write_some(checker, &transfers[i])))
            return false;
    return true;
}

/* The first transfer that is not finished, or NULL. `progress` sums all bytes sent and received. */
static const struct transfer *find_unfinished(const struct transfer *transfers, size_t count,
                                              bool needs_echo, uint64_t *progress)
{
    const struct transfer *unfinished = NULL;
    *progress = 0;
    for (const struct transfer *each = transfers + count; each-- > transfers;) {
        *progress += each->sent + each->received;
        if (each->sent < each->end || (needs_echo && each->received < each->end))
            unfinished = each;
    }
    return unfinished;
}

static bool drive(struct checker *checker, struct transfer *transfers, size_t count,
                  bool needs_echo)
{
    nanos timeout = checker->options->timeout;
    uint64_t seen = UINT64_MAX;
    uint64_t progress;
    nanos deadline = 0;
    for (const struct transfer *unfinished;
         (unfinished = find_unfinished(transfers, count, needs_echo, &progress));) {
        nanos now = reactor_now(checker->reactor);
        if (progress != seen) {
            seen = progress;
            deadline = now + timeout;
        } else if (now >= deadline) {
            problem_set(&checker->problem, PROBLEM_SILENCE, "nothing moved for %g s",
                        clock_seconds(timeout));
            return add_offset(&checker->problem, unfinished);
        }
        if (!transfer_step(checker, transfers, count, deadline))
            return false;
    }
    return true;
}

bool transfer_send_all(struct checker *checker, struct transfer *transfer)
{
    return drive(checker, transfer, 1, false);
}

bool transfer_finish(struct checker *checker, struct transfer *transfers, size_t count)
{
    return drive(checker, transfers, count, true);
}

bool transfer_echo(struct checker *checker, struct transfer *transfer, uint64_t size)
{
    transfer->end += size;
    return transfer_finish(checker, transfer, 1);
}

bool transfer_continue(struct checker *checker, struct transfer *transfer, nanos span)
{
    for (nanos until = reactor_now(checker->reactor) + span; reactor_now(checker->reactor) < until;)
        if (!transfer_step(checker, transfer, 1, until))
            return false;
    return true;
}
