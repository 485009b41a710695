#include "worker/worker.h"

#include "datagram/udp.h"
#include "loop/polling.h"
#include "stream/scheduler.h"

#include <stdlib.h>
#include <sys/param.h>

/* How long a turn may spend on timers, and again on costly work, before it looks for events. */
#define LEAST_BUDGET MILLISECOND

struct worker {
    struct loop *loop;
    struct server *server;
    struct worker_gauges *gauges;
    struct polling polling;
    struct turn turn;
    struct timers timers;
    struct stream_context streams;
    struct udp_context udp;
};

/* A connection that is ready only joins a queue here. It is served later in the turn. */
static bool wait_for_events(struct worker *worker)
{
    struct event_base *base = loop_base(worker->loop);
    timers_set_alarm(&worker->timers);
    if (scheduler_has_waiting(&worker->streams))
        return event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK) == 0;
    worker->polling.span = atomic_load_explicit(&worker->server->busy_poll, memory_order_relaxed);
    return polling_turn(&worker->polling, base, worker->turn.work);
}

/* The budget grows with the cheap work, or a crowd of small messages would starve all the rest. */
static void serve_within_budget(struct worker *worker)
{
    turn_note_work(&worker->turn);
    nanos cheap_time = clock_now() - worker->turn.began_at;
    nanos budget = MAX(cheap_time, LEAST_BUDGET);
    if (worker->timers.has_rung)
        timers_run(&worker->timers, budget);
    scheduler_serve_costly(&worker->streams, budget);
}

static bool worker_turn(void *state)
{
    struct worker *worker = state;
    if (!wait_for_events(worker))
        return false;
    scheduler_serve_cheap(&worker->streams);
    if (worker->timers.has_rung || scheduler_has_waiting(&worker->streams))
        serve_within_budget(worker);

    if (worker->turn.began_at)
        turn_histogram_add(&worker->gauges->turns, clock_now() - worker->turn.began_at);
    worker->turn.began_at = 0;
    if (streams_have_drained(&worker->streams))
        loop_finish(worker->loop);
    return true;
}

static void worker_receive(void *state, const void *accepted)
{
    struct worker *worker = state;
    streams_add(&worker->streams, accepted);
}

static void worker_stop(void *state, enum loop_phase phase)
{
    struct worker *worker = state;
    udp_follow(&worker->udp, NULL);
    if (phase == PHASE_DRAINING)
        streams_drain(&worker->streams);
    else
        streams_abort(&worker->streams);
}

static void worker_end(void *state)
{
    struct worker *worker = state;
    udp_follow(&worker->udp, NULL);
}

static void worker_destroy(void *state)
{
    struct worker *worker = state;
    streams_close(&worker->streams);
    timers_close(&worker->timers);
    free(worker);
}

static void *worker_create(struct loop *loop, void *shared, struct error *error)
{
    struct server *server = shared;
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        fail_memory(error);
        return NULL;
    }
    worker->loop = worker->udp.loop = loop;
    worker->server = worker->udp.server = server;
    worker->udp.turn = &worker->turn;
    worker->gauges = &server->gauges[loop_index(loop)];
    worker->timers.fd = -1;
    worker->streams = (struct stream_context){ .server = server,
                                               .base = loop_base(loop),
                                               .turn = &worker->turn,
                                               .timers = &worker->timers,
                                               .account = &worker->gauges->buffers };
    if (streams_open(&worker->streams) && timers_open(&worker->timers, loop_base(loop)))
        return worker;
    fail_errno(error, "cannot make the buffers of worker %u", loop_index(loop));
    worker_destroy(worker);
    return NULL;
}

const struct loop_role worker_role = {
    .name = "work",
    .record_size = sizeof(struct accepted_socket),
    .create = worker_create,
    .receive = worker_receive,
    .stop = worker_stop,
    .turn = worker_turn,
    .end = worker_end,
    .destroy = worker_destroy,
};

static void follow(void *state, void *set)
{
    struct worker *worker = state;
    udp_follow(&worker->udp, set);
}

void workers_follow(struct group *workers, const struct listener_set *before,
                    struct listener_set *set)
{
    /* Without UDP, a reload need not wait for any worker. */
    if (set->has_udp || (before && before->has_udp))
        group_call(workers, follow, set->has_udp ? set : NULL);
}

static void list(void *state, void *slice)
{
    struct worker *worker = state;
    listing_fill(&worker->streams, slice);
}

void worker_list(struct loop *worker, struct listing_slice *slice)
{
    slice->count = 0;
    loop_call(worker, list, slice);
}

void worker_visit_kept(struct loop *worker, handover_visitor *visit, void *context)
{
    struct worker *state = loop_state(worker);
    handover_visit_kept(&state->streams, visit, context);
}
