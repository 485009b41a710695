/* The test for Nagle's algorithm. A sender with it holds a second small write until the first is
 * acknowledged, and the receiver delays that acknowledgement by about 40 ms. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"
#include "lib/base/socket.h"

#include <netinet/tcp.h>
#include <stdlib.h>

#define DELAY_MIN (30 * MILLISECOND)
#define DELAY_MAX (50 * MILLISECOND)
enum { TRIES_MAX = 9 };

/* A message, in one or two writes. The large ones are just beyond a common size of a read, so that
 * the path makes the two writes itself. One byte cannot be split, and so is the baseline. */
static const struct shape {
    uint64_t first;
    uint64_t second;
} one_byte = { 1, 0 },
  shapes[] = { { 100, 0 }, { 50, 50 }, { 1100, 0 }, { 4200, 0 }, { 8300, 0 }, { 16500, 0 } };

static int compare_times(const void *a, const void *b)
{
    return (*(const nanos *)a > *(const nanos *)b) - (*(const nanos *)a < *(const nanos *)b);
}

/* Sorts the times, shortest first. */
static bool time_shape(struct checker *checker, struct transfer *transfer, struct shape shape,
                       nanos times[], int tries)
{
    for (int i = 0; i < tries; i++) {
        socket_set(transfer->session.link.wire.fd, IPPROTO_TCP, TCP_QUICKACK, 0);
        nanos began_at = reactor_now(checker->reactor);
        transfer->end += shape.first;
        if (!transfer_send_all(checker, transfer) ||
            !transfer_echo(checker, transfer, shape.second))
            return false;
        times[i] = reactor_now(checker->reactor) - began_at;
    }
    qsort(times, (size_t)tries, sizeof *times, compare_times);
    return true;
}

static bool look_for_delay(struct checker *checker, struct transfer *transfer)
{
    int tries = check_round_trips_for(checker, 0.5, 3, TRIES_MAX);
    nanos usual[TRIES_MAX];
    nanos times[TRIES_MAX];
    if (!time_shape(checker, transfer, one_byte, usual, tries))
        return false;
    nanos median = usual[tries / 2];
    const nanos *took = transfer->session.link.took;
    nanos beyond_tcp = usual[0] - took[STEP_CONNECT] - took[STEP_VIA];
    if (beyond_tcp > DELAY_MIN && beyond_tcp < DELAY_MAX) {
        check_warn(checker,
                   "even one byte takes %.0f ms longer than TCP's round trip; unless a proxy "
                   "is that far from the server, something delays small writes",
                   milliseconds((double)beyond_tcp));
        return true;
    }
    /* Jitter and a busy machine delay single bytes too. So a shape counts as delayed only if most
     * of its times exceed the single byte's upper quartile, plus its spread, plus DELAY_MIN. */
    nanos bound = usual[tries * 3 / 4] + (usual[tries * 3 / 4] - usual[0]) + DELAY_MIN;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        uint64_t size = shapes[i].first + shapes[i].second;
        if (size > check_limit_size(checker, check_bytes_for(checker, clock_seconds(DELAY_MIN) / 4,
                                                             shapes[0].first, UINT32_MAX)))
            break;
        if (!time_shape(checker, transfer, shapes[i], times, tries))
            return false;
        nanos delay = times[tries / 2] - median;
        if (times[tries / 3] > bound) {
            check_warn(checker,
                       "the end of a message of %d bytes comes %.0f ms late, as Nagle's "
                       "algorithm makes it; set TCP_NODELAY on the path",
                       (int)size, milliseconds((double)delay));
            return true;
        }
    }
    check_pass(checker, "small writes are not held back; a round trip takes %.3f ms",
               milliseconds((double)median));
    return true;
}

void test_small_delay(struct checker *checker)
{
    struct transfer transfer = { 0 };
    if (!transfer_open(checker, &transfer) || !look_for_delay(checker, &transfer))
        check_fail(checker, "a small message did not come back");
    transfer_close(&transfer);
}
