#include "echoprobe/engine/one_way.h"

#include "echoprobe/net/chargen.h"
#include "lib/base/socket.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum { WRITES_PER_TURN = 16 };

struct stream {
    struct session session;
    uint64_t moved; /* received, or acknowledged by the peer */
    nanos moved_at;
    struct chargen_stream chargen;
};

struct one_way {
    struct share *share;
    struct totals *totals;
    const struct probe_options *options;
    struct stream *streams;
    long opened;
    long opening;
    uint64_t bytes_wanted; /* on each connection; UINT64_MAX without --count */
    struct chargen_patterns chargen;
};

static bool write_pattern(struct session *session, struct problem *problem)
{
    const struct one_way *run = session->reactor->context;
    ssize_t size = 0;
    for (int i = 0; i < WRITES_PER_TURN && size >= 0 && session->sent < run->bytes_wanted; i++) {
        size = link_write(&session->link, pattern_at(&run->share->target->pattern, session->sent),
                          MIN(run->bytes_wanted - session->sent, PATTERN_SPAN), problem);
        session->sent += size > 0 ? (size_t)size : 0;
    }
    session->is_blocked = session->sent < run->bytes_wanted;
    return size != LINK_ENDED;
}

static bool refuse_input(struct session *session, const char *bytes, size_t size,
                         struct problem *problem)
{
    problem_set(problem, PROBLEM_WRONG_BYTE,
                "the server sent bytes; --direction up needs the discard service");
    return problem_set_offset(problem, 0);
}

static bool compare_chargen(struct session *session, const char *bytes, size_t size,
                            struct problem *problem)
{
    const struct one_way *run = session->reactor->context;
    if (!chargen_compare(&run->chargen, &((struct stream *)session)->chargen, session->received,
                         bytes, size, problem))
        return false;
    session->received += size;
    return true;
}

static void on_open(struct session *session)
{
    static const struct exchange upward = { write_pattern, refuse_input };
    static const struct exchange downward = { write_pattern, compare_chargen };
    struct one_way *run = session->reactor->context;
    run->opening--;
    totals_count_opening(run->totals, &session->link);
    run->share->connections_so_far++;
    ((struct stream *)session)->moved_at = reactor_now(session->reactor);
    session->exchange = run->options->direction == DIRECTION_UP ? &upward : &downward;
    if (session->exchange == &upward)
        session_write(session);
}

static void fail_stream(struct one_way *run, const struct stream *stream,
                        const struct problem *problem)
{
    run->totals->failed++;
    run->totals->ended_early += stream->moved > 0;
    problem_keep(&run->totals->problem, problem);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct one_way *run = session->reactor->context;
    run->opening -= session->state == SESSION_OPENING;
    if (session->received < run->bytes_wanted)
        fail_stream(run, (struct stream *)session, problem);
}

/* Bytes that the peer has not acknowledged do not count: they may still be in our own socket. */
static uint64_t count_moved(const struct one_way *run, const struct session *session)
{
    if (run->options->direction == DIRECTION_DOWN)
        return MIN(session->received, run->bytes_wanted);
    if (session->state != SESSION_OPEN)
        return 0;
    int queued = socket_unacknowledged(session->link.fd);
    /* Where the kernel cannot tell, what it has taken is the only sign of progress. */
    return session->sent - (queued == QUEUE_UNKNOWN ? 0 : MIN((uint64_t)queued, session->sent));
}

static void count_progress(struct one_way *run, struct stream *stream, nanos now)
{
    uint64_t moved = count_moved(run, &stream->session);
    if (moved > stream->moved) {
        run->totals->served += stream->moved == 0;
        run->totals->bytes_one_way += moved - stream->moved;
        stream->moved = moved;
        stream->moved_at = now;
    }
    if (stream->moved >= run->bytes_wanted) {
        session_close(&stream->session, false);
    } else if (stream->session.state == SESSION_OPEN &&
               now - stream->moved_at > run->options->timeout) {
        struct problem problem;
        problem_set(&problem, PROBLEM_SILENCE, "the stream stalled at offset %" PRIu64 " for %g s",
                    moved, clock_seconds(run->options->timeout));
        if (moved == 0 && run->options->direction == DIRECTION_DOWN)
            problem_append(&problem, "; --direction down needs the chargen service");
        problem_set_offset(&problem, moved);
        fail_stream(run, stream, &problem);
    }
}

/* Returns whether any stream is still under way. */
static bool tend_streams(struct one_way *run, struct reactor *reactor, nanos began_at, nanos now)
{
    static const struct session_handlers handlers = { on_open, NULL, on_failure };
    struct share *share = run->share;
    while (run->opened < share->connections && run->opening < OPENING_MAX &&
           run->totals->failed == 0 && now >= share_opening_time(share, began_at, run->opened)) {
        run->opening++;
        session_open(&run->streams[run->opened++].session, reactor, &handlers, share->target->port);
    }
    bool is_under_way = run->opened < share->connections;
    for (long i = 0; i < run->opened; i++) {
        count_progress(run, &run->streams[i], now);
        is_under_way |= run->streams[i].session.state != SESSION_CLOSED;
    }
    share->bytes_so_far = run->totals->bytes_one_way;
    run->totals->elapsed = now - began_at;
    return is_under_way && run->totals->failed == 0 && !*share->is_interrupted;
}

static void drive(struct one_way *run, struct reactor *reactor)
{
    /* Counting asks the kernel about each socket, so it is not done in every turn. */
    const nanos interval = 5 * MILLISECOND;
    nanos began_at = reactor_now(reactor);
    nanos ramp_ends_at = share_opening_time(run->share, began_at, run->share->connections - 1);
    nanos ends_at = run->options->duration ? ramp_ends_at + run->options->duration : NEVER;
    for (nanos now = began_at; tend_streams(run, reactor, began_at, now) && now < ends_at;)
        for (nanos next = MIN(now + interval, ends_at); now < next; now = reactor_now(reactor))
            if (!reactor_turn(reactor, next, &run->totals->problem))
                return;
}

static void finish(struct one_way *run, const struct reactor *reactor)
{
    run->totals->busy_time = reactor->busy;
    run->totals->paused = reactor->clock.paused;
    for (long i = 0; i < run->opened; i++) {
        struct stream *stream = &run->streams[i];
        struct problem problem;
        problem_set(&problem, PROBLEM_SILENCE, "a connection moved no byte before the run ended");
        if (stream->moved == 0 && run->totals->problem.kind == PROBLEM_NONE)
            fail_stream(run, stream, &problem);
        session_close(&stream->session, true);
    }
}

void one_way_run(struct share *share)
{
    const struct probe_options *options = share->target->options;
    struct one_way *run = calloc(1, sizeof *run);
    struct stream *streams = calloc((size_t)share->connections, sizeof *streams);
    struct reactor *reactor = NULL;
    if (run && streams)
        reactor = reactor_new(share->target, run, false, &share->totals.problem);
    else
        problem_set_own(&share->totals.problem);
    if (reactor) {
        run->share = share;
        run->totals = &share->totals;
        run->options = options;
        run->streams = streams;
        run->bytes_wanted = options->count
                                ? howmany((uint64_t)options->count * (uint64_t)options->size,
                                          (uint64_t)options->connections)
                                : UINT64_MAX;
        chargen_patterns_init(&run->chargen);
        drive(run, reactor);
        finish(run, reactor);
    }
    reactor_free(reactor);
    free(streams);
    free(run);
}
