/* The tests of echoprobe check --udp. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/engine/size_trial.h"
#include "echoprobe/net/mismatch.h"

#include <string.h>
#include <sys/param.h>

enum { TRIES = 5, VOLLEY_LENGTH = 100, VOLLEY_SIZE = 64, VOLLEY_ORIGIN = 1000 };

/* Even sound paths often lose a larger datagram, since one lost fragment loses all of it. */
enum { USUAL_SIZE_MAX = 8192 };

/* On Ethernet. If a larger datagram has come back, the path carries fragments. */
enum { UNFRAGMENTED_SIZE_MAX = 1472 };

#define WAIT_FOR_REPEATS SECOND

bool measure_datagrams(struct checker *checker)
{
    struct size_trial trial;
    bool has_echoed = size_trial_open(&trial, checker->reactor, &checker->problem);
    session_close(&trial.session, false);
    return has_echoed;
}

void test_empty(struct checker *checker)
{
    struct size_trial trial;
    enum trial_result result = size_trial_open(&trial, checker->reactor, &checker->problem)
                                   ? size_trial_send(&trial, 0, TRIES, &checker->problem)
                                   : TRIAL_PROBLEM;
    session_close(&trial.session, false);
    if (result == TRIAL_ECHOED)
        check_pass(checker, "an empty datagram came back");
    else
        check_fail(checker, "the path %s an empty datagram",
                   result == TRIAL_VANISHED ? "drops" : "mishandles");
}

void test_datagram_sizes(struct checker *checker)
{
    static const size_t sizes[] = { 1,    2,    511,  512,   513,   1024,        1025, 1232,
                                    1233, 1452, 1453, 1472,  1473,  2048,        2049, 4096,
                                    4097, 8192, 8193, 16384, 32768, DATAGRAM_MAX };
    struct size_trial trial;
    enum trial_result result =
        size_trial_open(&trial, checker->reactor, &checker->problem) ? TRIAL_ECHOED : TRIAL_PROBLEM;
    size_t most = check_limit_size(checker, size_trial_payload_max(&trial));
    size_t passed = 0;
    size_t size = 0;
    for (size_t i = 0; result == TRIAL_ECHOED && size < most; i++) {
        passed = size;
        size = MIN(sizes[i], most);
        /* A large one takes its time on a slow link. */
        trial.try_timeout = MIN(checker->options->timeout,
                                MAX(trial.try_timeout, (nanos)size * 50 * MICROSECOND / TRIES));
        result = size_trial_send_and_wait(&trial, size, TRIES, &checker->problem);
    }
    session_close(&trial.session, false);
    if (result == TRIAL_ECHOED)
        check_pass(checker, "datagrams of 1 to %zu bytes came back", size);
    else if (size == 0)
        check_fail(checker, "the path has stopped echoing");
    else if (result == TRIAL_CUT)
        check_fail(checker,
                   "a datagram of %zu bytes came back cut to %zu; if that is the server's limit, "
                   "give -s %zu",
                   size, trial.limit, trial.limit);
    else if (result != TRIAL_VANISHED)
        check_fail(checker, "a datagram of %zu bytes did not come back as it was sent", size);
    else if (size > USUAL_SIZE_MAX)
        check_warn(checker, "a datagram of %zu bytes is lost each time; smaller ones came back",
                   size);
    else if (passed <= UNFRAGMENTED_SIZE_MAX)
        check_fail(checker,
                   "a datagram of %zu bytes is lost each time; echoprobe mtu tells why, or if %zu "
                   "bytes are the server's limit, give -s %zu",
                   size, passed, passed);
    else
        check_fail(
            checker,
            "a datagram of %zu bytes is lost each time; if %zu bytes are the server's limit, "
            "give -s %zu",
            size, passed, passed);
}

/* Reads until its own datagram is back, or lost. False: another came, or the link failed. */
static bool gets_only_own(struct checker *checker, struct size_trial *flow, const char *own)
{
    const char *got = checker->reactor->buffer;
    nanos until = reactor_now(checker->reactor) + flow->try_timeout;
    for (ssize_t size;
         (size = blocking_read(&flow->session, until, &checker->problem)) != LINK_AGAIN;) {
        if (size == LINK_ENDED)
            return false;
        if (size != VOLLEY_SIZE || size_trial_is_stale(flow, got, VOLLEY_SIZE))
            continue;
        if (got[0] != own[0])
            return false;
        if (got[1] == own[1])
            break;
    }
    return true;
}

/* A relay that keeps no flows sends each reply to the client that spoke last. */
void test_datagram_cross_talk(struct checker *checker)
{
    enum { FLOWS = 2, ROUNDS = 20 };
    if (checker->options->connections < FLOWS) {
        check_pass(checker, "one client at a time can get no other's datagrams");
        return;
    }
    struct size_trial flows[FLOWS] = { 0 };
    char datagrams[FLOWS][VOLLEY_SIZE] = { "a", "b" };
    bool is_good = true;
    for (int i = 0; i < FLOWS && is_good; i++)
        is_good = size_trial_open(&flows[i], checker->reactor, &checker->problem);
    nanos ends_at = reactor_now(checker->reactor) + 2 * SECOND;
    for (int round = 0; round < ROUNDS && is_good && reactor_now(checker->reactor) < ends_at;
         round++) {
        for (int i = 0; i < FLOWS && is_good; i++) {
            datagrams[i][1] = (char)round;
            is_good = link_write(&flows[i].session.link, datagrams[i], VOLLEY_SIZE,
                                 &checker->problem) != LINK_ENDED;
        }
        for (int i = 0; i < FLOWS && is_good; i++)
            is_good = gets_only_own(checker, &flows[i], datagrams[i]);
    }
    for (int i = 0; i < FLOWS; i++)
        session_close(&flows[i].session, false);
    if (is_good)
        check_pass(checker, "two clients that sent at once got none of each other's datagrams");
    else if (checker->problem.kind == PROBLEM_NONE)
        check_fail(checker, "a client got a datagram that another had sent");
    else
        check_fail(checker,
                   "the path failed with two clients at once; for a small device, give -C 1");
}

struct volley {
    struct size_trial trial;
    bool has_returned[VOLLEY_LENGTH];
    int sent;
    int returned;
    int repeated;
    int reordered;
    int highest;
};

static void make_datagram(char datagram[static VOLLEY_SIZE], const struct volley *volley,
                          int number)
{
    memcpy(datagram,
           pattern_at(&volley->trial.session.reactor->run->target->pattern,
                      VOLLEY_ORIGIN + (uint64_t)number),
           VOLLEY_SIZE);
    datagram[0] = (char)number;
}

static bool take_echoes(struct checker *checker, struct volley *volley, nanos until)
{
    const char *got = checker->reactor->buffer;
    for (ssize_t size;
         (size = blocking_read(&volley->trial.session, until, &checker->problem)) != LINK_AGAIN;) {
        if (size == LINK_ENDED)
            return false;
        if (size_trial_is_stale(&volley->trial, got, (size_t)size))
            continue;
        int number = MIN((unsigned char)*got, volley->sent - 1);
        char expected[VOLLEY_SIZE];
        make_datagram(expected, volley, number);
        if (!mismatch_check_datagram(
                &(struct comparison){ 0, expected, VOLLEY_SIZE, got, (size_t)size, NULL },
                &checker->problem))
            return false;
        volley->repeated += volley->has_returned[number];
        volley->returned += !volley->has_returned[number];
        volley->reordered += !volley->has_returned[number] && number < volley->highest;
        volley->has_returned[number] = true;
        volley->highest = MAX(volley->highest, number);
        if (volley->returned == VOLLEY_LENGTH || volley->repeated > VOLLEY_LENGTH)
            break;
    }
    return true;
}

/* False, with a verdict, unless each came back once and unaltered. */
static bool send_volley(struct checker *checker, struct volley *volley, nanos gap)
{
    bool is_good = size_trial_open(&volley->trial, checker->reactor, &checker->problem);
    while (is_good && volley->sent < VOLLEY_LENGTH) {
        char datagram[VOLLEY_SIZE];
        make_datagram(datagram, volley, volley->sent);
        ssize_t size =
            link_write(&volley->trial.session.link, datagram, sizeof datagram, &checker->problem);
        volley->sent += size >= 0;
        nanos pause = size == LINK_AGAIN ? MILLISECOND : gap;
        is_good =
            size != LINK_ENDED &&
            (pause == 0 || take_echoes(checker, volley, reactor_now(checker->reactor) + pause));
    }
    if (is_good && volley->returned < VOLLEY_LENGTH)
        is_good =
            take_echoes(checker, volley, reactor_now(checker->reactor) + checker->options->timeout);
    is_good = is_good &&
              take_echoes(checker, volley,
                          reactor_now(checker->reactor) + (gap ? AWAKE_TICK : WAIT_FOR_REPEATS));
    int lost = VOLLEY_LENGTH - volley->returned;
    int own = is_good ? (int)wire_count_drops(&volley->trial.session.link.wire).overflowed : 0;
    session_close(&volley->trial.session, false);

    const char *manner = gap ? "that were sent at a steady pace" : "in a burst";
    if (!is_good)
        check_fail(checker, "the path mishandles datagrams %s", manner);
    else if (volley->repeated > 0)
        check_fail(checker, "the path repeated %d of %d datagrams %s", volley->repeated,
                   VOLLEY_LENGTH, manner);
    else if (lost > own)
        check_fail(checker, "the path lost %d of %d datagrams %s", lost - own, VOLLEY_LENGTH,
                   manner);
    else if (lost > 0)
        check_warn(checker,
                   "cannot tell, since echoprobe's own receive buffer dropped %d datagrams", lost);
    return is_good && volley->repeated == 0 && lost == 0;
}

void test_burst(struct checker *checker)
{
    struct volley volley = { 0 };
    if (send_volley(checker, &volley, 0))
        check_pass(checker, "all %d datagrams of a burst came back, once each", VOLLEY_LENGTH);
}

void test_order(struct checker *checker)
{
    struct volley volley = { 0 };
    bool is_whole = send_volley(checker, &volley, 2 * MILLISECOND);
    if (volley.reordered > 0 && checker->problem.kind == PROBLEM_NONE)
        check_fail(checker, "%d of %d datagrams came back out of order", volley.reordered,
                   VOLLEY_LENGTH);
    else if (is_whole)
        check_pass(checker, "%d datagrams came back in order", VOLLEY_LENGTH);
}
