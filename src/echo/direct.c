#include "echo/direct.h"

#include "echo/closing.h"
#include "echo/plain.h"
#include "echo/timer.h"

#include <errno.h>
#include <unistd.h>

/* Here a copy costs as much as handing pages through a pipe, so the change makes no step.
 * Copies are cheaper in a batch, so with a ring that point is BATCH_MESSAGE_SIZE. */
enum { SPLICE_THRESHOLD = 2048 };

static void echo_by_copy(struct connection *);
static void echo_by_splice(struct connection *);

static const struct stage batching_stage = { .read = echo_by_copy, .reads_in_batches = true };
static const struct stage copying_stage = { .read = echo_by_copy };
static const struct stage splicing_stage = { .read = echo_by_splice };

static void choose_stage(struct connection *connection, size_t last_read)
{
    const struct worker *worker = connection->worker;
    bool can_splice = connection->transport == &plain_transport && worker->pipe.is_usable;
    if (last_read < (worker->batch.ring ? BATCH_MESSAGE_SIZE : SPLICE_THRESHOLD))
        connection->stage = &batching_stage;
    else
        connection->stage = can_splice ? &splicing_stage : &copying_stage;
}

static void echo_by_copy(struct connection *connection)
{
    const struct input input = connection_receive(connection);
    if (input.size > 0)
        connection_echo(connection, input.text, input.size);
    if (input.is_last)
        closing_begin(connection, CLOSED_EOF);
    else if (!connection->is_finishing)
        choose_stage(connection, input.size);
}

/* Whatever became of the connection, its bytes must not stay in the pipe for the next one. */
static void take_back(struct connection *connection, size_t size)
{
    struct worker *worker = connection->worker;
    char *room = connection_reserve(connection, size);
    if (room && read(worker->pipe.read_end, room, size) == (ssize_t)size)
        return;
    connection_close(connection, CLOSED_ERROR);
    while (read(worker->pipe.read_end, worker->scratch->received, TURN_SIZE) > 0)
        continue;
}

static void echo_by_splice(struct connection *connection)
{
    const struct splice_pipe *pipe = &connection->worker->pipe;
    int fd = connection->accepted.fd;
    ssize_t size = log_enabled(LEVEL_TRACE) ? 0 : splice_pipe_fill(pipe, fd);
    if (size < 0 && errno != EAGAIN) {
        connection_fail(connection);
        return;
    }
    /* Only recv shows the bytes, gets past an urgent byte, and tells that from the end. */
    if (size <= 0) {
        echo_by_copy(connection);
        return;
    }
    connection->echoed += (size_t)size;
    counter_add(&connection->counts->received_bytes, (size_t)size);
    counter_add(&connection->counts->sent_bytes, (size_t)size);
    ssize_t sent = splice_pipe_empty(pipe, fd, (size_t)size);
    if (sent < 0 && errno != EAGAIN)
        connection_fail(connection);
    if (sent < size)
        take_back(connection, (size_t)(sent < 0 ? size : size - sent));
    choose_stage(connection, (size_t)size);
}

void direct_begin(struct connection *connection)
{
    connection_enter(connection, &batching_stage, NULL);
    timer_set_deadline(connection, NEVER);
}

bool direct_is_echoing(const struct connection *connection)
{
    return connection->stage->read == echo_by_copy || connection->stage->read == echo_by_splice;
}
