#include "echo/worker.h"

#include "echo/connection.h"
#include "echo/keep.h"
#include "echo/opening.h"
#include "echo/timer.h"
#include "echo/udp.h"

#include <stdlib.h>

static void for_each_connection(struct connection_list *list, void (*act)(struct connection *))
{
    struct connection *next;
    for (struct connection *each = LIST_FIRST(list); each; each = next) {
        next = LIST_NEXT(each, link);
        act(each);
        connection_settle(each);
    }
}

static void worker_receive(void *state, const void *accepted)
{
    struct connection *connection = connection_new(state, accepted);
    if (!connection)
        return;
    if (connection->accepted.handover)
        keep_resume(connection);
    else
        opening_begin(connection);
    connection_settle(connection);
}

void worker_check_drained(struct worker *worker)
{
    if (worker->is_draining && LIST_EMPTY(&worker->connections))
        loop_finish(worker->loop);
}

static void begin_drain(struct connection *connection)
{
    if (!keep_if_possible(connection))
        timer_begin_drain(connection);
}

static void cut_short(struct connection *connection)
{
    if (!keep_if_possible(connection))
        connection_abort(connection);
}

/* A plain close sends no FIN while the store holds the socket too. */
static void let_go(struct connection *connection)
{
    connection_close(connection, CLOSED_HANDED_OVER);
}

static void worker_stop(void *state, enum loop_phase phase)
{
    struct worker *worker = state;
    worker->is_draining = true;
    udp_stop(worker);
    for_each_connection(&worker->connections, phase == PHASE_DRAINING ? begin_drain : cut_short);
    worker_check_drained(worker);
}

static bool worker_turn(void *state)
{
    struct worker *worker = state;
    worker->polling.span = atomic_load_explicit(&worker->server->busy_poll, memory_order_relaxed);
    bool has_turned = polling_turn(&worker->polling, loop_base(worker->loop), worker->work);
    batch_run(&worker->batch);
    return has_turned;
}

static void worker_end(void *state)
{
    udp_stop(state);
}

static void worker_destroy(void *state)
{
    struct worker *worker = state;
    for_each_connection(&worker->connections, connection_abort);
    for_each_connection(&worker->kept, let_go);
    batch_close(&worker->batch);
    splice_pipe_close(&worker->pipe);
    free(worker->scratch);
    free(worker);
}

static void *worker_create(struct loop *loop, void *server, struct error *error)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker) {
        fail_memory(error);
        return NULL;
    }
    *worker = (struct worker){ .loop = loop, .server = server };
    worker->scratch = malloc(sizeof *worker->scratch);
    if (splice_pipe_open(&worker->pipe) && worker->scratch) {
        batch_open(&worker->batch);
        return worker;
    }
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
