#include "echod/stream/faults/fault_close.h"

#include "echod/stream/faults/prefix.h"

#include <stdlib.h>

struct fault_close {
    struct prefix close_on;
    bool is_searching; /* The stream may still turn out to begin with close_on. */
    bool is_silent;
    enum close_reason reason; /* which fault began the silence */
};

static void trigger(struct connection *connection, enum close_reason reason)
{
    struct fault_close *fault = connection->fault_close;
    fault->is_searching = false;
    fault->close_on.held = 0;
    fault->reason = reason;
    fault->is_silent = connection_settings(connection)->close_with == CLOSE_WITH_SILENCE;
    /* A client that has half-closed can give no further sign that it has gone. */
    if (!fault->is_silent || connection->peer_has_ended)
        connection_end(connection, reason);
}

void fault_close_open(struct connection *connection)
{
    const struct listener_settings *settings = connection_settings(connection);
    if (settings->close_after == NO_NUMBER && !settings->close_on)
        return;
    struct fault_close *fault = connection->fault_close = malloc(sizeof *fault);
    if (!fault) {
        connection_fail(connection);
        return;
    }
    *fault = (struct fault_close){ .close_on.text = settings->close_on,
                                   .is_searching = settings->close_on };
    if (settings->close_after == 0)
        trigger(connection, CLOSED_CLOSE_AFTER);
}

bool fault_close_passes_input(struct connection *connection, const char *bytes, size_t size)
{
    struct fault_close *fault = connection->fault_close;
    if (!fault->is_searching)
        return !fault->is_silent;
    enum prefix_verdict verdict = prefix_feed(&fault->close_on, bytes, size);
    fault->is_searching = verdict == PREFIX_UNDECIDED;
    if (verdict == PREFIX_FOUND)
        trigger(connection, CLOSED_CLOSE_ON);
    return verdict == PREFIX_ABSENT;
}

size_t fault_close_take_held(struct connection *connection, const char **bytes)
{
    struct fault_close *fault = connection->fault_close;
    size_t size = fault->close_on.held;
    *bytes = fault->close_on.text;
    fault->close_on.held = 0;
    if (size > 0)
        fault->is_searching = false;
    return size;
}

size_t fault_close_limit_output(struct connection *connection, uint64_t produced, size_t size)
{
    long limit = connection_settings(connection)->close_after;
    if (connection->fault_close->is_silent)
        return 0;
    if (limit == NO_NUMBER || produced + size < (uint64_t)limit)
        return size;
    trigger(connection, CLOSED_CLOSE_AFTER);
    return (size_t)((uint64_t)limit - produced);
}

bool fault_close_is_silent(const struct connection *connection)
{
    return connection->fault_close && connection->fault_close->is_silent;
}

void fault_close_end_silence(struct connection *connection)
{
    connection_end(connection, connection->fault_close->reason);
}

bool fault_close_wants_reset(const struct connection *connection)
{
    return (connection->reason == CLOSED_CLOSE_AFTER || connection->reason == CLOSED_CLOSE_ON) &&
           connection_settings(connection)->close_with == CLOSE_WITH_RESET;
}
