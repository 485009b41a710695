#include "echod/stream/faults/filter.h"

#include "echod/settings/fault_patch.h"
#include "echod/stream/faults/prefix.h"
#include "echod/stream/faults/queue.h"
#include "echod/stream/output.h"
#include "lib/base/socket.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

enum { WRITES_PER_TURN = 32, OPENING_READ_SIZE = 256 };

/* A stalled connection reads no FIN, so only probes can tell that its client has gone. */
#define STALL_KEEPALIVE (60 * SECOND)

#define NO_LIMIT UINT64_MAX

struct stage {
    struct fault_queue queue;
    uint64_t passed; /* since the filter was made */
    enum { GATE_OPEN, GATE_DISCARDS, GATE_BLOCKS } gate;
};

/* How close_after, close_on or --drop has ended the echo. */
struct ending {
    enum { NOT_ENDED, ENDED_FOR_GOOD, ENDED_BY_INJECTION } state;
    enum close_with manner;
    enum close_reason reason;
};

struct fault_filter {
    struct fault_settings faults; /* It owns `close_on`. */
    bool is_injected;
    struct random random;
    struct stage stages[LAYER_COUNT];
    uint64_t limit; /* close_after, in the count of its stage */
    struct prefix close_on;
    bool is_searching; /* The stream may still turn out to begin with close_on. */
    struct ending ending;

    nanos next_read;
    bool is_resting;      /* until then */
    nanos delaying_since; /* 0 unless the handshake waits for the wire's stage */
    nanos delayed_for;
};

static bool changes_pace(const struct fault_settings *faults)
{
    return faults->delay_ms || faults->jitter_ms || faults->rate_limit || faults->fragment_size;
}

static bool has_stream_faults(const struct fault_settings *faults)
{
    return changes_pace(faults) || faults->read_rate_limit || faults_have_ending(faults);
}

/* NULL for the stage that the faults are not for. */
static const struct fault_settings *faults_of(const struct fault_filter *filter,
                                              enum fault_layer layer)
{
    return filter->faults.fault_layer == (int)layer ? &filter->faults : NULL;
}

static bool has_ended_with(const struct fault_filter *filter, enum close_with manner)
{
    return filter->ending.state != NOT_ENDED && filter->ending.manner == manner;
}

/* The endings. */

static void reset_now(struct connection *connection, enum close_reason reason)
{
    connection_end(connection, reason);
    socket_reset_on_close(connection->fd);
    connection_finish_closing(connection);
}

static void end_echo(struct connection *connection, struct ending ending, enum fault_layer layer)
{
    struct fault_filter *filter = connection->filter;
    filter->ending = ending;
    filter->limit = NO_LIMIT;
    filter->is_searching = false;
    filter->close_on.held = 0;
    filter->stages[layer].gate = ending.manner == CLOSE_WITH_STALL ? GATE_BLOCKS : GATE_DISCARDS;
    if (ending.manner == CLOSE_WITH_STALL && !connection_settings(connection)->tcp_keepalive)
        socket_keep_alive(connection->fd, STALL_KEEPALIVE);
    /* A client that has half-closed can give no further sign that it has gone. */
    if (ending.manner < CLOSE_WITH_SILENCE ||
        (ending.manner == CLOSE_WITH_SILENCE && connection->peer_has_ended))
        connection_end(connection, ending.reason);
}

static void trigger(struct connection *connection, enum close_reason reason, enum fault_layer layer)
{
    const struct fault_filter *filter = connection->filter;
    const struct fault_settings *own = &filter->faults;
    const struct fault_settings *file = &connection_settings(connection)->faults;
    bool is_the_files = own->close_with == file->close_with &&
                        (reason == CLOSED_CLOSE_ON ? text_equal(own->close_on, file->close_on)
                                                   : own->close_after == file->close_after &&
                                                         own->fault_layer == file->fault_layer);
    end_echo(connection,
             (struct ending){ is_the_files ? ENDED_FOR_GOOD : ENDED_BY_INJECTION, own->close_with,
                              reason },
             layer);
}

static void trigger_if_due(struct connection *connection)
{
    const struct fault_filter *filter = connection->filter;
    enum fault_layer layer = filter->faults.fault_layer;
    bool has_begun = connection->state == STATE_SERVING ||
                     (connection->state == STATE_OPENING && layer == LAYER_WIRE);
    if (has_begun && filter->stages[layer].passed >= filter->limit)
        trigger(connection, CLOSED_CLOSE_AFTER, layer);
}

static void end_injected_stall(struct connection *connection)
{
    struct fault_filter *filter = connection->filter;
    if (filter->ending.state != ENDED_BY_INJECTION || filter->ending.manner != CLOSE_WITH_STALL)
        return;
    filter->ending.state = NOT_ENDED;
    for (struct stage *stage = filter->stages; stage < filter->stages + LAYER_COUNT; stage++) {
        stage->gate = GATE_OPEN;
        stage->queue.blocked = 0;
    }
    if (!connection_settings(connection)->tcp_keepalive)
        socket_set(connection->fd, SOL_SOCKET, SO_KEEPALIVE, 0);
    connection_note_activity(connection);
}

/* Changes of the settings. */

static void mark_injected(struct connection *connection, bool is_injected)
{
    connection->context->server->injected_connections +=
        (long)is_injected - (long)connection->filter->is_injected;
    connection->filter->is_injected = is_injected;
}

/* Makes the filter if need be. False: there is no memory, and the connection has ended. */
static bool take_settings(struct connection *connection, const struct fault_settings *faults)
{
    struct fault_filter *filter = connection->filter;
    if (!filter && (filter = connection->filter = calloc(1, sizeof *filter))) {
        filter->limit = NO_LIMIT;
        filter->random = random_start(faults->fault_seed, 0);
    }
    char *close_on = filter && faults->close_on ? strdup(faults->close_on) : NULL;
    if (!filter || (faults->close_on && !close_on)) {
        connection_fail(connection);
        return false;
    }
    if (faults->rate_limit != filter->faults.rate_limit)
        filter->stages[LAYER_PAYLOAD].queue.next_write =
            filter->stages[LAYER_WIRE].queue.next_write = 0;
    if (faults->read_rate_limit != filter->faults.read_rate_limit)
        filter->next_read = 0;
    const char *before = filter->faults.close_on;
    filter->faults = *faults;
    filter->faults.close_on = close_on;
    filter->close_on.text = close_on;
    if (!text_equal(before, close_on)) {
        filter->close_on = (struct prefix){ .text = close_on };
        filter->is_searching =
            close_on && connection->client.received == 0 && filter->ending.state == NOT_ENDED;
    }
    free((void *)before);
    return true;
}

static void set_limit(struct connection *connection, bool counts_from_now)
{
    struct fault_filter *filter = connection->filter;
    uint64_t start = counts_from_now ? filter->stages[filter->faults.fault_layer].passed : 0;
    bool has_limit = filter->faults.close_after != NO_NUMBER && filter->ending.state == NOT_ENDED;
    filter->limit = has_limit ? start + (uint64_t)filter->faults.close_after : NO_LIMIT;
    trigger_if_due(connection);
}

void filter_open(struct connection *connection)
{
    const struct fault_settings *faults = listener_faults(connection->client.listener);
    const struct fault_settings *file = &connection_settings(connection)->faults;
    if ((faults == file && !has_stream_faults(faults)) || !take_settings(connection, faults))
        return;
    mark_injected(connection, faults != file);
    set_limit(connection, false);
}

static bool inject(struct connection *connection, const struct settings *patch)
{
    struct fault_settings faults =
        connection->filter ? connection->filter->faults : connection_settings(connection)->faults;
    int layer_before = faults.fault_layer;
    if (!fault_patch_apply(patch, PROTOCOL_TCP, &faults) || !take_settings(connection, &faults))
        return false;
    mark_injected(connection, true);
    if (fault_patch_sets(patch, "fault_seed"))
        connection->filter->random = random_start(faults.fault_seed, 0);
    if (fault_patch_sets(patch, "close_after"))
        end_injected_stall(connection);
    if (fault_patch_sets(patch, "close_after") || faults.fault_layer != layer_before)
        set_limit(connection, true);
    return true;
}

static bool heal(struct connection *connection)
{
    struct fault_filter *filter = connection->filter;
    if (!filter || !filter->is_injected)
        return false;
    mark_injected(connection, false);
    end_injected_stall(connection);
    if (filter->ending.state == ENDED_BY_INJECTION && filter->ending.manner == CLOSE_WITH_SILENCE)
        reset_now(connection, filter->ending.reason);
    else if (take_settings(connection, &connection_settings(connection)->faults))
        set_limit(connection, false);
    return true;
}

/* What waits for a delay leaves at once. A silence or a stall also holds for a handshake. */
static bool drop(struct connection *connection, enum close_with manner)
{
    const struct fault_settings none = { .close_after = NO_NUMBER, .fault_seed = NO_NUMBER };
    bool has_lost_bytes = false;
    if (connection->filter) {
        end_injected_stall(connection);
        mark_injected(connection, false);
        has_lost_bytes = connection->filter->ending.state != NOT_ENDED;
    }
    if (manner == CLOSE_WITH_RESET ||
        (manner == CLOSE_WITH_FIN && has_lost_bytes && !connection_is_closing(connection))) {
        reset_now(connection, CLOSED_DROPPED);
        return true;
    }
    if (connection_is_closing(connection) || !take_settings(connection, &none))
        return false;
    end_echo(connection, (struct ending){ ENDED_FOR_GOOD, manner, CLOSED_DROPPED },
             manner == CLOSE_WITH_FIN ? LAYER_PAYLOAD : LAYER_WIRE);
    return true;
}

bool filter_would_end_search(const struct connection *connection, const struct fault_order *order)
{
    if (!connection->filter)
        return false;
    struct fault_settings after = order->verb == ORDER_HEAL
                                      ? connection_settings(connection)->faults
                                      : connection->filter->faults;
    if (order->verb == ORDER_INJECT)
        fault_patch_apply(order->patch, PROTOCOL_TCP, &after);
    return order->verb == ORDER_DROP ||
           !text_equal(after.close_on, connection->filter->faults.close_on);
}

bool filter_obey(struct connection *connection, const struct fault_order *order)
{
    bool is_dropped = connection->filter && connection->filter->ending.state != NOT_ENDED &&
                      connection->filter->ending.reason == CLOSED_DROPPED;
    if (order->verb == ORDER_DROP)
        return drop(connection, order->manner);
    if (order->verb == ORDER_HEAL)
        return heal(connection);
    return !is_dropped && connection->state != STATE_LINGERING && inject(connection, order->patch);
}

void filter_begin_drain(struct connection *connection)
{
    heal(connection);
    if (connection->filter && has_ended_with(connection->filter, CLOSE_WITH_STALL))
        reset_now(connection, connection->filter->ending.reason);
}

void filter_free(struct connection *connection)
{
    struct fault_filter *filter = connection->filter;
    if (!filter)
        return;
    mark_injected(connection, false);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        fault_queue_clear(connection, &filter->stages[layer].queue);
    free((void *)filter->faults.close_on);
    free(filter);
    connection->filter = NULL;
}

/* The bytes. */

void filter_begin_serving(struct connection *connection)
{
    trigger_if_due(connection);
}

size_t filter_output(struct connection *connection, enum fault_layer layer, const char *bytes,
                     size_t size)
{
    struct fault_filter *filter = connection->filter;
    struct stage *stage = &filter->stages[layer];
    const struct fault_settings *faults = faults_of(filter, layer);
    size_t allowed = stage->gate == GATE_OPEN ? size : 0;
    if (faults && filter->limit != NO_LIMIT && stage->passed + size >= filter->limit) {
        allowed = (size_t)(filter->limit - MIN(stage->passed, filter->limit));
        trigger(connection, CLOSED_CLOSE_AFTER, layer);
    }
    size_t blocked = stage->gate == GATE_BLOCKS ? size - allowed : 0;
    size_t direct = stage->queue.size == 0 && !(faults && changes_pace(faults)) ? allowed : 0;
    stage->passed += allowed + blocked;
    stage->queue.blocked += blocked;
    if (allowed + blocked > direct)
        fault_queue_add(connection, &stage->queue, bytes + direct, allowed + blocked - direct,
                        random_fraction(&filter->random));
    return direct;
}

bool filter_passes_input(struct connection *connection, const char *bytes, size_t size)
{
    struct fault_filter *filter = connection->filter;
    if (!filter->is_searching)
        return !has_ended_with(filter, CLOSE_WITH_SILENCE);
    enum prefix_verdict verdict = prefix_feed(&filter->close_on, bytes, size);
    filter->is_searching = verdict == PREFIX_UNDECIDED;
    if (verdict != PREFIX_FOUND)
        return verdict == PREFIX_ABSENT;
    /* A stall loses nothing: the echo of close_on itself waits behind the gate. */
    size_t held = filter->close_on.held;
    trigger(connection, CLOSED_CLOSE_ON, LAYER_PAYLOAD);
    filter->close_on.held = has_ended_with(filter, CLOSE_WITH_STALL) ? held : 0;
    return has_ended_with(filter, CLOSE_WITH_STALL);
}

size_t filter_take_held_input(struct connection *connection, const char **bytes)
{
    struct fault_filter *filter = connection->filter;
    size_t size = filter->close_on.held;
    *bytes = filter->close_on.text;
    filter->close_on.held = 0;
    if (size > 0)
        filter->is_searching = false;
    return size;
}

bool filter_end_input(struct connection *connection)
{
    if (!has_ended_with(connection->filter, CLOSE_WITH_SILENCE))
        return false;
    connection_end(connection, connection->filter->ending.reason);
    return true;
}

/* The pace. */

size_t filter_read_room(const struct connection *connection, size_t most)
{
    const struct fault_filter *filter = connection->filter;
    if (has_ended_with(filter, CLOSE_WITH_STALL))
        return 0;
    /* A closing connection discards its input, so reading cannot add to what it holds. */
    if (connection_is_closing(connection))
        return most;
    if (filter->is_resting || fault_queue_is_full(&filter->stages[LAYER_PAYLOAD].queue) ||
        fault_queue_is_full(&filter->stages[LAYER_WIRE].queue))
        return 0;
    /* So that little more than the kernel's buffer is taken in before the stall. */
    if (filter->limit != NO_LIMIT && filter->faults.close_with == CLOSE_WITH_STALL) {
        uint64_t passed = filter->stages[filter->faults.fault_layer].passed;
        most = (size_t)MIN(most, MAX(filter->limit - MIN(passed, filter->limit), LEAST_ROOM));
    }
    if (!filter->faults.read_rate_limit)
        return most;
    size_t slice = rate_slice_size(filter->faults.read_rate_limit);
    /* A handshake that is not paced is still read in small parts, as payload may follow it. */
    bool is_paced = connection->state == STATE_SERVING || faults_of(filter, LAYER_WIRE);
    return MIN(most, is_paced ? slice : MAX(slice, OPENING_READ_SIZE));
}

void filter_note_read(struct connection *connection, size_t size, size_t of_opening)
{
    struct fault_filter *filter = connection->filter;
    if (!faults_of(filter, LAYER_WIRE))
        size -= of_opening;
    if (!filter->faults.read_rate_limit || size == 0 || connection_is_closing(connection))
        return;
    filter->next_read = rate_next(filter->faults.read_rate_limit, filter->next_read, size);
    filter->is_resting = true;
}

/* Under rate_limit a service gets only a moment's worth, or a stop would have to wait long for the
 * queue to empty. */
size_t filter_write_room(const struct connection *connection, size_t most)
{
    const struct fault_filter *filter = connection->filter;
    if (filter->ending.state != NOT_ENDED)
        return 0;
    double worth = (double)filter->faults.rate_limit *
                   clock_seconds(filter->faults.delay_ms + 10 * RATE_SLICE);
    return filter->faults.rate_limit && worth < (double)most ? (size_t)worth + 1 : most;
}

static nanos stage_next_due(const struct connection *connection, enum fault_layer layer)
{
    const struct fault_filter *filter = connection->filter;
    if (connection->unsent || connection->state == STATE_CLOSED)
        return NEVER;
    return fault_queue_next_due(&filter->stages[layer].queue, faults_of(filter, layer));
}

nanos filter_next_due(const struct connection *connection)
{
    const struct fault_filter *filter = connection->filter;
    nanos payload = stage_next_due(connection, LAYER_PAYLOAD);
    nanos wire = stage_next_due(connection, LAYER_WIRE);
    return MIN(MIN(payload, wire), filter->is_resting ? MAX(filter->next_read, 1) : NEVER);
}

/* Returns its size, which is 0 if no piece of at most `most` bytes is due. */
static size_t send_piece(struct connection *connection, nanos now, size_t most)
{
    struct fault_filter *filter = connection->filter;
    enum fault_layer layer =
        stage_next_due(connection, LAYER_WIRE) <= now ? LAYER_WIRE : LAYER_PAYLOAD;
    if (stage_next_due(connection, layer) > now)
        return 0;
    struct fault_queue *queue = &filter->stages[layer].queue;
    const struct payload piece = fault_queue_peek(queue, faults_of(filter, layer));
    if (piece.size > most)
        return 0;
    if (layer == LAYER_WIRE) {
        output_write(connection, piece.bytes, piece.size);
    } else {
        connection_count(connection, 0, piece.size);
        connection->transport->send(connection, piece.bytes, piece.size);
    }
    /* Each fragment leaves in a write of its own. */
    output_flush(connection);
    fault_queue_take(connection, queue, faults_of(filter, layer), piece.size);
    return piece.size;
}

static bool delays_handshake(const struct fault_filter *filter)
{
    const struct stage *wire = &filter->stages[LAYER_WIRE];
    return wire->queue.size > 0 || wire->gate != GATE_OPEN || filter->is_resting;
}

void filter_run(struct connection *connection, bool is_cheap)
{
    struct fault_filter *filter = connection->filter;
    nanos now = clock_now();
    size_t total = 0;
    for (int writes = 0; writes < (is_cheap ? 1 : WRITES_PER_TURN) && total < BULK_READ_SIZE;
         writes++) {
        size_t size = send_piece(connection, now, is_cheap ? SMALL_READ_SIZE : SIZE_MAX);
        if (size == 0)
            break;
        total += size;
    }
    filter->is_resting &= now < filter->next_read;

    if (filter->delaying_since)
        filter->delayed_for += now - filter->delaying_since;
    filter->delaying_since =
        connection->state == STATE_OPENING && delays_handshake(filter) ? now : 0;
    if (!has_stream_faults(&filter->faults) && !filter->is_injected &&
        filter->ending.state == NOT_ENDED && connection->state == STATE_SERVING &&
        filter->stages[LAYER_PAYLOAD].queue.size + filter->stages[LAYER_WIRE].queue.size == 0)
        filter_free(connection);
}

struct filter_facts filter_facts(const struct connection *connection)
{
    const struct fault_filter *filter = connection->filter;
    if (!filter)
        return (struct filter_facts){ 0 };
    return (struct filter_facts){
        .held = { filter->stages[LAYER_PAYLOAD].queue.size, filter->stages[LAYER_WIRE].queue.size },
        .is_injected = filter->is_injected,
        .is_silent = has_ended_with(filter, CLOSE_WITH_SILENCE),
        .wants_reset =
            has_ended_with(filter, CLOSE_WITH_RESET) && connection->reason == filter->ending.reason,
        .handshake_delay = delays_handshake(filter) ? NEVER : filter->delayed_for,
    };
}
