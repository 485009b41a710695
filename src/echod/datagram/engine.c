#include "echod/datagram/engine.h"

#include "echod/datagram/dtls/records.h"
#include "echod/datagram/dtls/sessions.h"
#include "echod/datagram/faults.h"
#include "echod/datagram/guard.h"
#include "echod/datagram/reply.h"
#include "lib/base/socket.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { READING_WEIGHT = 4, LAST_BATCHES_MAX = 32768 };

/* Long trains are read fewer at a time, so that a batch stays at a few hundred datagrams. */
enum { LONG_TRAIN = 16, LONG_TRAINS_BATCH = 3 };

#define LONGEST_HANDSHAKE (10 * MILLISECOND)

/* The kernel has one count for all its drops. It drops for lack of room as a datagram arrives, and
 * for a wrong checksum as the datagram is read. The buffer empties only by reads, so one that has
 * overflowed since the last read is still full before this one. */
static bool has_overflowed(const struct listen_socket *socket, const struct receive_buffer *before,
                           const struct receive_buffer *after)
{
    bool dropped_on_arrival = before->drops != socket->drops_counted && before->used > 0;
    return (dropped_on_arrival && before->used + 2 * DATAGRAM_SIZE_MAX > before->size) ||
           MAX(before->used, after->used) > before->size / 2;
}

/* The kernel drops for lack of room only while datagrams wait, so a read follows its last drop. */
static unsigned receive(struct datagram_context *context, const struct listener_entry *entry,
                        unsigned most)
{
    struct listen_socket *socket = entry->socket;
    const struct receive_buffer before = socket_receive_buffer(socket->fd);
    unsigned count = message_receive(socket->fd, &context->buffers->received, most);
    const struct receive_buffer after = socket_receive_buffer(socket->fd);
    if (count < most)
        socket->emptied_at = context->turn->began_at;
    if (after.drops == socket->drops_counted)
        return count;
    bool is_overflow = has_overflowed(socket, &before, &after);
    if (is_overflow)
        socket->overflowed_at = clock_now();
    datagram_drop(context, entry, is_overflow ? DROPPED_SOCKET_FULL : DROPPED_KERNEL, NULL,
                  after.drops - socket->drops_counted);
    socket->drops_counted = after.drops;
    return count;
}

static bool admit(struct datagram_context *context, const struct listener_entry *entry,
                  const struct datagram *datagram)
{
    const struct address client = address_from_socket(&datagram->flow.peer);
    enum drop_reason reason = guard_judge(context, entry, datagram, &client);
    if (reason != NOT_DROPPED)
        datagram_drop(context, entry, reason, &client, 1);
    return reason == NOT_DROPPED;
}

static void answer(struct datagram_context *context, struct watch *watch,
                   const struct datagram *datagram, struct outbox *outbox)
{
    const struct listener_entry *entry = watch->entry;
    if (!entry->listener->dtls)
        datagram_count_received(entry, datagram);
    if (!admit(context, entry, datagram))
        return;
    if (entry->listener->dtls) {
        dtls_receive(context, entry, datagram);
        return;
    }
    char *room = context->buffers->replies + outbox->size;
    const struct reply reply = reply_make(context, entry, datagram, NULL, room);
    if (!reply.bytes) {
        counter_add(&socket_counters(entry)->datagrams, 1);
    } else if (faults_are_wanted(entry->listener)) {
        faults_apply(context, watch, reply, outbox);
    } else {
        outbox_add(outbox, &reply);
    }
}

/* Returns whether the batch was full, so that more is probably waiting. */
static bool exchange_batch(struct datagram_context *context, struct watch *watch)
{
    struct receive_batch *batch = &context->buffers->received;
    struct listen_socket *socket = watch->entry->socket;
    unsigned most = socket->had_long_train ? LONG_TRAINS_BATCH : RECEIVE_BATCH;
    unsigned count = receive(context, watch->entry, most);
    socket->had_long_train = false;
    struct outbox outbox = { 0 };
    for (unsigned i = 0; i < count; i++) {
        const struct train *train = &batch->trains[i];
        struct datagram *datagram = &batch->datagrams[i];
        socket->had_long_train |= train->length >= LONG_TRAIN;
        for (unsigned place = 0; place < train->length; place++) {
            datagram->size = train_datagram_size(train, place);
            answer(context, watch, datagram, &outbox);
            datagram->bytes += datagram->size;
            if (outbox.count >= TRAIN_LENGTH_MAX)
                outbox_send(context, watch->entry, &outbox);
        }
    }
    outbox_send(context, watch->entry, &outbox);
    return count == most;
}

static void mark_ready(struct datagram_context *context, struct watch *watch)
{
    if (!watch->is_ready)
        list_append(&context->ready, &watch->ready_link);
    watch->is_ready = true;
}

static void on_datagrams(evutil_socket_t fd, short what, void *argument)
{
    struct watch *watch = argument;
    mark_ready(watch->watcher, watch);
}

static void exchange_until(struct datagram_context *context, nanos end)
{
    while (context->ready.first || context->due.first) {
        faults_send_due(context);
        struct watch *watch = list_item(context->ready.first, watch, ready_link);
        if (watch) {
            list_remove(&context->ready, &watch->ready_link);
            watch->is_ready = false;
            if (exchange_batch(context, watch))
                mark_ready(context, watch);
        }
        if ((context->ready.first || context->due.first) && clock_now() >= end)
            return;
    }
}

static bool has_waiting_handshake(const struct datagram_context *context)
{
    return context->handshakes[HANDSHAKES_BEGUN].first || context->handshakes[HANDSHAKES_NEW].first;
}

bool engine_has_work(const struct datagram_context *context)
{
    return context->ready.first || context->due.first || has_waiting_handshake(context);
}

void engine_serve(struct datagram_context *context, nanos budget)
{
    /* An open session's datagram waits in the socket behind a crowd's hellos. One signature can
     * take several budgets, so reading gets more time in proportion. */
    exchange_until(context, clock_now() + budget + READING_WEIGHT * context->handshake_time);
    context->handshake_time = 0;
    if (!has_waiting_handshake(context))
        return;
    nanos start = clock_now();
    while (context->handshake_time < budget && dtls_serve_handshake(context)) {
        client_list_relieve_memory(&context->sessions);
        context->handshake_time = clock_now() - start;
    }
    context->handshake_time = MIN(context->handshake_time, LONGEST_HANDSHAKE);
}

static bool is_ours(const struct datagram_context *context, const struct listener_entry *entry)
{
    return entry->socket->worker == (int)loop_index(context->loop);
}

/* False, with errno. */
static bool make_shared_parts(struct datagram_context *context)
{
    if (!context->buffers && (context->buffers = malloc(sizeof *context->buffers)))
        message_prepare_batch(&context->buffers->received);
    if (!context->rates && getentropy(context->cookie_secret, sizeof context->cookie_secret) == 0)
        context->rates = rate_table_new();
    return context->buffers && context->rates;
}

/* If memory is short, it tries again later; the datagrams wait in their sockets meanwhile. */
static void watch_sockets(evutil_socket_t fd, short what, void *argument)
{
    struct datagram_context *context = argument;
    for (size_t i = 0; i < context->set->entry_count; i++) {
        const struct listener_entry *entry = &context->set->entries[i];
        if (!is_ours(context, entry))
            continue;
        listen_socket_take_trains(entry->socket);
        if (make_shared_parts(context) &&
            counters_of_worker(entry->listener->counters, loop_index(context->loop)) &&
            event_add(&entry->watches->event, NULL) == 0)
            continue;
        log_limited(&context->server->shortages, "cannot receive",
                    field_text("listener", entry->listener->name), field_errno());
        loop_set_timer(context->loop, &context->retry, SHORTAGE_BACKOFF);
    }
}

static void leave_set(struct datagram_context *context)
{
    for (size_t i = 0; i < context->set->entry_count; i++)
        if (is_ours(context, &context->set->entries[i]))
            event_del(&context->set->entries[i].watches->event);
    event_del(&context->retry);
}

void engine_seed_faults(struct datagram_context *context, const char *listener_name)
{
    const struct listener_set *set = context->set;
    uint32_t place = 0; /* among its listener's sockets */
    for (size_t i = 0; set && i < set->entry_count; i++) {
        const struct listener_entry *entry = &set->entries[i];
        place = i > 0 && entry[-1].listener == entry->listener ? place + 1 : 0;
        if (is_ours(context, entry) &&
            (!listener_name || text_equal(listener_name, entry->listener->name)))
            entry->watches->random =
                random_start(listener_faults(entry->listener)->fault_seed, place);
    }
}

static void switch_to(struct datagram_context *context, const struct listener_set *set)
{
    sessions_follow(context, set);
    faults_follow(context, set);
    if (context->set)
        leave_set(context);
    context->ready = (struct list){ 0 };
    context->set = set;
    if (!set)
        return;
    struct event_base *base = loop_base(context->loop);
    for (const struct listener_entry *entry = set->entries; entry < set->entries + set->entry_count;
         entry++)
        if (is_ours(context, entry))
            watch_assign(entry->watches, entry, base, on_datagrams, context);
    engine_seed_faults(context, NULL);
    evtimer_assign(&context->retry, base, watch_sockets, context);
    watch_sockets(-1, 0, context);
}

/* Once it is connected to itself, the socket gets nothing more: the kernel gives new datagrams to
 * the socket that has replaced it. */
static void answer_last_datagrams(struct datagram_context *context, struct watch *watch)
{
    const struct listen_socket *socket = watch->entry->socket;
    union socket_address self;
    socklen_t size = address_to_socket(&socket->address, &self);
    int batches = connect(socket->fd, &self.any, size) == 0 ? LAST_BATCHES_MAX : 1;
    while (batches-- > 0 && exchange_batch(context, watch))
        continue;
}

void engine_follow(struct datagram_context *context, const struct listener_set *set)
{
    const struct listener_set *before = context->set;
    for (size_t i = 0; before && i < before->entry_count; i++) {
        const struct listener_entry *entry = &before->entries[i];
        if (is_ours(context, entry) && set && listener_set_drops(set, entry->socket) &&
            event_pending(&entry->watches->event, EV_READ, NULL))
            answer_last_datagrams(context, entry->watches);
    }
    switch_to(context, set && set->has_udp ? set : NULL);
    for (size_t i = 0; before && i < before->entry_count; i++)
        if (is_ours(context, &before->entries[i]) &&
            !listener_set_find_socket(set, before->entries[i].socket))
            listen_socket_close(before->entries[i].socket);
}

void engine_leave(struct datagram_context *context)
{
    switch_to(context, NULL);
}

void engine_clear(struct datagram_context *context)
{
    free(context->buffers);
    free(context->rates);
}
