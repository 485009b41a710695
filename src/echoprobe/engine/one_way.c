#include "echoprobe/engine/one_way.h"

#include "echoprobe/net/chargen.h"
#include "lib/base/socket.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum { WRITES_PER_TURN = 16 };

/* Counting asks the kernel about each socket, so it is not done in every turn. */
#define COUNTING_INTERVAL (5 * MILLISECOND)

struct stream {
    struct session session;
    uint64_t early; /* received before the start */
    uint64_t moved; /* received since then, or acknowledged by the peer */
    nanos moved_at;
    bool is_done;
    struct chargen_stream chargen;
};

struct one_way {
    struct reactor *reactor;
    struct evidence *evidence;
    const struct probe_options *options;
    struct progress *progress;
    uint64_t bytes_wanted; /* on each connection; UINT64_MAX without --count */
    struct chargen_patterns chargen;

    long count;
    long begun;
    long opening;
    nanos started_at; /* 0 while the connections open */
    nanos counts_at;
    bool is_time_up;
    struct stream streams[];
};

static bool write_pattern(struct session *session, struct problem *problem)
{
    const struct one_way *flow = session->reactor->context;
    const struct pattern *pattern = &flow->reactor->run->target->pattern;
    ssize_t size = 0;
    for (int i = 0; i < WRITES_PER_TURN && size >= 0 && session->sent < flow->bytes_wanted; i++) {
        size = link_write(&session->link, pattern_at(pattern, session->sent),
                          MIN(flow->bytes_wanted - session->sent, PATTERN_SPAN), problem);
        session->sent += size > 0 ? (size_t)size : 0;
    }
    session->is_blocked = session->sent < flow->bytes_wanted;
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
    const struct one_way *flow = session->reactor->context;
    if (!chargen_compare(&flow->chargen, &((struct stream *)session)->chargen, session->received,
                         bytes, size, problem))
        return false;
    session->received += size;
    return true;
}

static void on_open(struct session *session)
{
    static const struct exchange upward = { write_pattern, refuse_input, NULL };
    static const struct exchange downward = { write_pattern, compare_chargen, NULL };
    struct one_way *flow = session->reactor->context;
    flow->opening--;
    flow->progress->connections++;
    session->exchange = flow->options->direction == DIRECTION_UP ? &upward : &downward;
}

static void fail_stream(struct one_way *flow, const struct stream *stream,
                        const struct problem *problem)
{
    flow->evidence->connections.failed++;
    flow->evidence->connections.ended_early += stream->moved > 0;
    reactor_fail(flow->reactor, problem);
}

static void on_failure(struct session *session, const struct problem *problem)
{
    struct one_way *flow = session->reactor->context;
    const struct stream *stream = (struct stream *)session;
    flow->opening -= session->state == SESSION_OPENING;
    if (!stream->is_done && session->received - stream->early < flow->bytes_wanted)
        fail_stream(flow, stream, problem);
}

/* Bytes that the peer has not acknowledged do not count: they may still be in our own socket. */
static uint64_t count_moved(const struct one_way *flow, const struct stream *stream)
{
    const struct session *session = &stream->session;
    if (flow->options->direction == DIRECTION_DOWN)
        return MIN(session->received - stream->early, flow->bytes_wanted);
    if (session->state != SESSION_OPEN)
        return 0;
    int queued = socket_unacknowledged(session->link.wire.fd);
    /* Where the kernel cannot tell, what it has taken is the only sign of progress. */
    return session->sent - (queued == QUEUE_UNKNOWN ? 0 : MIN((uint64_t)queued, session->sent));
}

/* A proxy with no backend acknowledges as much as its buffers hold, and hangs up only later. So a
 * short upload must also stay open for a --timeout. */
static bool needs_holding(const struct one_way *flow)
{
    return flow->options->direction == DIRECTION_UP && flow->bytes_wanted < MEBIBYTE;
}

/* When the time is up, a stream must still move once more, or it may have stalled just before. */
static void count_progress(struct one_way *flow, struct stream *stream, nanos now)
{
    struct evidence *evidence = flow->evidence;
    uint64_t moved = count_moved(flow, stream);
    if (moved > stream->moved) {
        evidence->has_echo = true;
        evidence->connections.served += stream->moved == 0;
        if (!flow->is_time_up) {
            evidence->messages.bytes_one_way += moved - stream->moved;
            evidence->messages.elapsed = now - flow->started_at;
        }
        if (evidence->timeline)
            timeline_add_bytes(evidence->timeline, now + flow->reactor->clock.paused,
                               moved - stream->moved);
        stream->moved = moved;
        stream->moved_at = now;
        stream->is_done = flow->is_time_up || (moved >= flow->bytes_wanted && !needs_holding(flow));
    } else if (moved >= flow->bytes_wanted) {
        stream->is_done = now - stream->moved_at > flow->options->timeout;
    } else if (now - stream->moved_at > flow->options->timeout) {
        struct problem problem;
        problem_set(&problem, PROBLEM_SILENCE, "the stream stalled at offset %" PRIu64 " for %g s",
                    moved, clock_seconds(flow->options->timeout));
        if (moved == 0 && flow->options->direction == DIRECTION_DOWN)
            problem_append(&problem, "; --direction down needs the chargen service");
        problem_set_offset(&problem, moved);
        fail_stream(flow, stream, &problem);
    }
    if (*flow->reactor->run->is_interrupted)
        evidence->longest_unanswered = MAX(evidence->longest_unanswered, now - stream->moved_at);
    if (stream->is_done)
        session_close(&stream->session, flow->is_time_up);
}

static nanos open_streams(struct one_way *flow, nanos now)
{
    static const struct session_handlers handlers = { on_open, NULL, on_failure, NULL };
    struct reactor *reactor = flow->reactor;
    while (flow->begun < flow->count && flow->opening < OPENING_MAX && !reactor->run->has_failed) {
        nanos due = reactor_opening_time(reactor, flow->begun);
        if (due > now)
            return due;
        flow->opening++;
        session_open(&flow->streams[flow->begun++].session, reactor, &handlers,
                     (struct link_request){ 0 });
    }
    if (flow->opening > 0 || reactor->run->has_failed)
        return NEVER;
    nanos start = reactor_meet(reactor, MEETING_START);
    if (reactor_now(reactor) < start)
        return MIN(start, now + MEETING_POLL);
    flow->started_at = start;
    flow->evidence->busy_time = 0;
    for (struct stream *each = flow->streams; each < flow->streams + flow->count; each++) {
        each->early = each->session.received;
        each->moved_at = start;
        if (flow->options->direction == DIRECTION_UP && each->session.state == SESSION_OPEN)
            session_write(&each->session);
    }
    return 0;
}

static nanos advance(void *context)
{
    struct one_way *flow = context;
    nanos now = reactor_now(flow->reactor);
    bool must_stop = run_must_stop(flow->reactor->run);
    if (!flow->started_at)
        return must_stop ? DONE : open_streams(flow, now);
    if (now < flow->counts_at && !must_stop)
        return flow->counts_at;
    bool is_under_way = false;
    for (struct stream *each = flow->streams; each < flow->streams + flow->count; each++) {
        if (!each->is_done)
            count_progress(flow, each, now);
        is_under_way |= !each->is_done;
    }
    flow->progress->bytes = flow->evidence->messages.bytes_one_way;
    if (!flow->is_time_up && flow->bytes_wanted == UINT64_MAX)
        flow->evidence->messages.elapsed = now - flow->started_at;
    flow->is_time_up = flow->options->duration && now >= flow->started_at + flow->options->duration;
    flow->counts_at = now + COUNTING_INTERVAL;
    return is_under_way && !must_stop && !flow->reactor->run->has_failed ? flow->counts_at : DONE;
}

void one_way_run(struct reactor *reactor, struct progress *progress)
{
    const struct probe_options *options = reactor->options;
    long count = reactor_connections(reactor);
    struct one_way *flow =
        reactor_allocate(reactor, 1, sizeof *flow + (size_t)count * sizeof *flow->streams);
    if (!flow)
        return;
    flow->reactor = reactor;
    flow->evidence = reactor->evidence;
    flow->options = options;
    flow->progress = progress;
    flow->count = count;
    flow->bytes_wanted = options->count
                             ? howmany((uint64_t)options->count * (uint64_t)options->size,
                                       (uint64_t)options->connections)
                             : UINT64_MAX;
    chargen_patterns_init(&flow->chargen);
    reactor->context = flow;
    reactor_run(reactor, advance, flow);
    for (long i = 0; i < count; i++)
        session_close(&flow->streams[i].session, true);
    free(flow);
}
