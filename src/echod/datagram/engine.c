#include "echod/datagram/engine.h"

#include "echod/datagram/dtls/session.h"
#include "echod/datagram/exchange.h"
#include "echod/datagram/faults.h"

#include <stdlib.h>
#include <unistd.h>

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

void engine_serve(struct datagram_context *context, nanos budget)
{
    nanos end = clock_now() + budget;
    while (engine_has_ready(context)) {
        struct watch *watch = list_item(context->ready.first, watch, ready_link);
        list_remove(&context->ready, &watch->ready_link);
        watch->is_ready = false;
        if (exchange_batch(context, watch))
            mark_ready(context, watch);
        if (engine_has_ready(context) && clock_now() >= end)
            return;
    }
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
        if (make_shared_parts(context) &&
            counters_of_worker(entry->listener->counters, loop_index(context->loop)) &&
            event_add(&entry->watches->event, NULL) == 0)
            continue;
        log_limited(&context->shortages, "cannot receive",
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

void engine_follow(struct datagram_context *context, const struct listener_set *set)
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
    uint32_t place = 0; /* among its listener's sockets */
    for (size_t i = 0; i < set->entry_count; i++) {
        const struct listener_entry *entry = &set->entries[i];
        place = i > 0 && entry[-1].listener == entry->listener ? place + 1 : 0;
        if (is_ours(context, entry)) {
            watch_assign(entry->watches, entry, base, on_datagrams, context);
            entry->watches->random = random_start(entry->listener->settings->fault_seed, place);
        }
    }
    evtimer_assign(&context->retry, base, watch_sockets, context);
    watch_sockets(-1, 0, context);
}

void engine_close_sockets(struct datagram_context *context)
{
    const struct listener_set *set = context->set;
    engine_follow(context, NULL);
    for (size_t i = 0; set && i < set->entry_count; i++)
        if (is_ours(context, &set->entries[i]))
            listen_socket_close(set->entries[i].socket);
}

void engine_clear(struct datagram_context *context)
{
    free(context->buffers);
    free(context->rates);
}
