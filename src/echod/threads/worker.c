#include "echod/threads/worker.h"

#include "echod/datagram/dtls/sessions.h"
#include "echod/datagram/engine.h"
#include "echod/stream/events.h"
#include "echod/stream/scheduler.h"
#include "echod/threads/dispatch.h"
#include "lib/loop/polling.h"

#include <stdlib.h>
#include <sys/param.h>

/* How long a turn may spend on each of datagrams, timers and costly work. */
#define LEAST_BUDGET MILLISECOND

struct worker {
    struct loop *loop;
    struct server *server;
    struct worker_gauges *gauges;
    struct polling polling;
    struct turn turn;
    struct timers timers;
    struct stream_context streams;
    struct datagram_context datagrams;
};

static bool has_waiting(const struct worker *worker)
{
    return scheduler_has_waiting(&worker->streams) || engine_has_work(&worker->datagrams);
}

/* A connection or UDP socket that is ready only joins a queue here. It is served later in the turn.
 */
static bool wait_for_events(struct worker *worker)
{
    struct event_base *base = loop_base(worker->loop);
    timers_set_alarm(&worker->timers);
    if (has_waiting(worker))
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
    if (engine_has_work(&worker->datagrams))
        engine_serve(&worker->datagrams, budget);
    if (scheduler_has_waiting(&worker->streams))
        scheduler_serve_costly(&worker->streams, budget);
}

static bool worker_turn(void *state)
{
    struct worker *worker = state;
    if (!wait_for_events(worker))
        return false;
    bool has_found_work = worker->turn.began_at != 0;
    if (!has_found_work && worker->polling.span > 0)
        scheduler_poll_last_heard(&worker->streams);
    scheduler_serve_cheap(&worker->streams);
    if (worker->timers.has_rung || has_waiting(worker))
        serve_within_budget(worker);

    if (worker->turn.began_at)
        worker_gauges_add_turn(worker->gauges, clock_now() - worker->turn.began_at);
    worker->turn.began_at = 0;
    if (streams_have_drained(&worker->streams))
        loop_finish(worker->loop);
    return true;
}

static void worker_receive(void *state, const void *accepted)
{
    struct worker *worker = state;
    events_begin(&worker->streams, *(const struct accepted_socket *)accepted);
}

static void worker_stop(void *state, enum loop_phase phase)
{
    struct worker *worker = state;
    /* In a restart the UDP sockets stay open, and keep their datagrams for the next process. */
    if (worker->server->is_handing_over)
        engine_follow(&worker->datagrams, NULL);
    else
        engine_close_sockets(&worker->datagrams);
    if (phase == PHASE_DRAINING)
        streams_drain(&worker->streams);
    else
        streams_abort(&worker->streams);
}

static void worker_end(void *state)
{
    struct worker *worker = state;
    engine_follow(&worker->datagrams, NULL);
}

static void worker_destroy(void *state)
{
    struct worker *worker = state;
    streams_close(&worker->streams);
    engine_clear(&worker->datagrams);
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
    worker->loop = loop;
    worker->server = server;
    worker->gauges = &server->gauges[loop_index(loop)];
    worker->timers.fd = -1;
    worker->streams = (struct stream_context){
        .server = server, .base = loop_base(loop), .turn = &worker->turn, .timers = &worker->timers
    };
    worker->datagrams = (struct datagram_context){
        .loop = loop, .server = server, .turn = &worker->turn, .timers = &worker->timers
    };
    sessions_init(&worker->datagrams);
    if (streams_open(&worker->streams) && timers_open(&worker->timers, loop_base(loop)))
        return worker;
    fail_errno(error, "cannot make the buffers of worker %u", loop_index(loop));
    worker_destroy(worker);
    return NULL;
}

const struct loop_role worker_role = {
    .name = "work",
    .count_key = "worker_threads",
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
    engine_follow(&worker->datagrams, set);
}

void workers_follow(const struct server *server, const struct listener_set *before,
                    struct listener_set *set)
{
    dispatch_udp_sockets(set, server->worker_count);
    /* Without UDP, a reload need not wait for any worker. */
    if (set->has_udp || (before && before->has_udp))
        group_call(server->workers, follow, set->has_udp ? set : NULL);
}

static void list(void *state, void *argument)
{
    struct worker *worker = state;
    struct listing_slice *slice = argument;
    struct client_list *lists[] = { &worker->streams.connections, &worker->datagrams.sessions };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (slice->is_first)
            client_list_rewind(lists[i]);
        while (slice->count < LISTING_SLICE &&
               client_list_next(lists[i], &slice->facts[slice->count]))
            slice->count++;
    }
}

void worker_list(struct loop *worker, struct listing_slice *slice)
{
    slice->count = 0;
    loop_call(worker, list, slice);
}

void worker_visit_kept(struct loop *worker, kept_visitor *visit, void *context)
{
    struct worker *state = loop_state(worker);
    restart_visit_kept(&state->streams, visit, context);
}
