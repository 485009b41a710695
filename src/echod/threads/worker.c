#include "echod/threads/worker.h"

#include "echod/datagram/dtls/sessions.h"
#include "echod/datagram/engine.h"
#include "echod/settings/fault_patch.h"
#include "echod/stream/events.h"
#include "echod/stream/scheduler.h"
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
        engine_leave(&worker->datagrams);
    else
        engine_follow(&worker->datagrams, NULL);
    streams_drain(&worker->streams);
    if (phase == PHASE_DRAINING)
        return;
    /* To close thousands of TLS connections can take long, so the hand-over comes before that. */
    if (worker->server->is_handing_over)
        loop_finish(worker->loop);
    else
        streams_abort(&worker->streams);
}

static void worker_end(void *state)
{
    struct worker *worker = state;
    engine_leave(&worker->datagrams);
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

void worker_follow(void *state, const struct listener_set *set)
{
    struct worker *worker = state;
    engine_follow(&worker->datagrams, set);
}

enum { LISTING_SLICE = 128 };

struct listing_slice {
    struct listing_slice *earlier;
    size_t count;
    struct client_facts facts[LISTING_SLICE];
};

struct listing {
    struct loop_call call;
    listing_handler *done;
    void *context;
    atomic_bool has_failed;
    unsigned worker_count;
    struct listing_slice *latest[]; /* for each worker */
};

static bool list_slice(struct loop_call *call, void *state)
{
    struct listing *listing = (struct listing *)call;
    struct worker *worker = state;
    struct listing_slice **latest = &listing->latest[loop_index(worker->loop)];
    struct listing_slice *slice = malloc(sizeof *slice);
    if (!slice) {
        listing->has_failed = true;
        return true;
    }
    slice->earlier = *latest;
    slice->count = 0;
    *latest = slice;
    struct client_list *lists[] = { &worker->streams.connections, &worker->datagrams.sessions };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (!slice->earlier)
            client_list_rewind(lists[i]);
        while (slice->count < LISTING_SLICE &&
               client_list_next(lists[i], &slice->facts[slice->count]))
            slice->count++;
    }
    return slice->count < LISTING_SLICE;
}

static int compare_ids(const void *a, const void *b)
{
    uint64_t first = (*(const struct client_facts *const *)a)->client.id;
    uint64_t second = (*(const struct client_facts *const *)b)->client.id;
    return (first > second) - (first < second);
}

/* Returns how many clients there are, and points at them unless `all` is NULL. */
static size_t gather(const struct listing *listing, const struct client_facts **all)
{
    size_t count = 0;
    for (unsigned i = 0; i < listing->worker_count; i++)
        for (const struct listing_slice *slice = listing->latest[i]; slice; slice = slice->earlier)
            for (size_t j = 0; j < slice->count; j++, count++)
                if (all)
                    all[count] = &slice->facts[j];
    return count;
}

static void finish_listing(struct loop_call *call)
{
    struct listing *listing = (struct listing *)call;
    size_t count = gather(listing, NULL);
    const struct client_facts **all =
        listing->has_failed ? NULL : calloc(count + 1, sizeof(void *));
    if (all)
        qsort(all, gather(listing, all), sizeof(void *), compare_ids);
    listing->done(listing->context, all, count);
    free(all);
    for (unsigned i = 0; i < listing->worker_count; i++) {
        for (struct listing_slice *slice; (slice = listing->latest[i]);) {
            listing->latest[i] = slice->earlier;
            free(slice);
        }
    }
    free(listing);
}

void workers_list_clients(const struct server *server, listing_handler *done, void *context)
{
    struct listing *listing = calloc(1, sizeof *listing + server->worker_count * sizeof(void *));
    if (!listing) {
        done(context, NULL, 0);
        return;
    }
    listing->call = (struct loop_call){ .run = list_slice, .finish = finish_listing };
    listing->done = done;
    listing->context = context;
    listing->worker_count = server->worker_count;
    group_call(server->workers, &listing->call);
}

bool worker_pass_on_order(void *state, struct fault_order *order, bool is_first_call)
{
    struct worker *worker = state;
    struct client_list *lists[] = { &worker->streams.connections, &worker->datagrams.sessions };
    if (is_first_call && order->verb == ORDER_INJECT && order->first_id == 0 &&
        fault_patch_sets(order->patch, "fault_seed"))
        engine_seed_faults(&worker->datagrams, order->listener);
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (is_first_call)
            client_list_rewind(lists[i]);
        while (count < LISTING_SLICE && client_list_order_next(lists[i], order))
            count++;
    }
    return count < LISTING_SLICE;
}

unsigned worker_index(const void *state)
{
    return loop_index(((const struct worker *)state)->loop);
}

void worker_visit_kept(struct loop *worker, kept_visitor *visit, void *context)
{
    struct worker *state = loop_state(worker);
    restart_visit_kept(&state->streams, visit, context);
}
