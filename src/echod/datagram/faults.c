#include "echod/datagram/faults.h"

#include "echod/datagram/peers.h"

#include <stdlib.h>
#include <string.h>

struct held_reply {
    struct timer timer;
    struct list_link link;
    struct list_link due_link; /* in use once the timer has fired */
    struct peer *peer;
    struct datagram_context *context;
    const struct listener_entry *entry;
    struct flow flow;
    struct reply reply;
    char bytes[];
};

static void count_drop(struct datagram_context *context, const struct listener_entry *entry,
                       const struct reply *reply, enum drop_reason reason)
{
    const struct address client = address_from_socket(&reply->flow->peer);
    if (!reply->is_duplicate)
        datagram_drop(context, entry, reason, &client, 1);
}

static void release(struct held_reply *held)
{
    struct datagram_context *context = held->context;
    if (!held->timer.due)
        list_remove(&context->due, &held->due_link);
    timer_set(context->timers, &held->timer, NEVER);
    peer_charge(context, held->peer, -(long long)(sizeof *held + held->reply.size));
    list_remove(&context->held, &held->link);
    free(held);
}

/* To send here, one by one, would let a flood fill the timers faster than they run. */
static void on_due(void *owner)
{
    struct held_reply *held = owner;
    list_append(&held->context->due, &held->due_link);
}

static void send_batch(struct datagram_context *context)
{
    struct held_reply *batch[TRAIN_LENGTH_MAX];
    unsigned count = 0;
    for (struct list_link *link = context->due.first; link && count < TRAIN_LENGTH_MAX;
         link = link->next)
        batch[count++] = list_item(link, held_reply, due_link);
    struct outbox outbox = { 0 };
    for (unsigned i = 0; i < count; i++) {
        outbox_add(&outbox, &batch[i]->reply);
        if (i + 1 == count || batch[i + 1]->entry != batch[i]->entry)
            outbox_send(context, batch[i]->entry, &outbox);
    }
    for (unsigned i = 0; i < count; i++)
        release(batch[i]);
}

/* Replies that are due leave faster than new ones are held, so that they cannot pile up. */
void faults_send_due(struct datagram_context *context)
{
    for (size_t sent = 0; context->due.first && sent <= context->newly_held;
         sent += TRAIN_LENGTH_MAX)
        send_batch(context);
    context->newly_held = 0;
}

static enum drop_reason check_memory(struct datagram_context *context, struct listener *listener,
                                     const struct address *client, long long size)
{
    struct memory_account *memory = &context->server->memory;
    const struct peer *peer = peer_find(context, listener, client);
    if (!memory_may_hold(memory, &listener->counters->memory, peer ? peer->held : 0, size))
        return DROPPED_MAX_BUFFER_MIB;
    return memory_pressure(memory) == MEMORY_EXHAUSTED ? DROPPED_MEMORY : NOT_DROPPED;
}

static void hold(struct datagram_context *context, const struct listener_entry *entry,
                 const struct reply *reply, nanos delay)
{
    const struct address client = address_from_socket(&reply->flow->peer);
    size_t size = sizeof(struct held_reply) + reply->size;
    enum drop_reason reason = check_memory(context, entry->listener, &client, (long long)size);
    struct held_reply *held = reason == NOT_DROPPED ? malloc(size) : NULL;
    struct peer *peer =
        held ? peer_charge_first(context, entry->listener, &client, (long long)size) : NULL;
    if (!peer) {
        free(held);
        count_drop(context, entry, reply, reason == NOT_DROPPED ? DROPPED_SEND_FAILED : reason);
        return;
    }
    *held = (struct held_reply){ .timer = { .fire = on_due, .owner = held },
                                 .peer = peer,
                                 .context = context,
                                 .entry = entry,
                                 .flow = *reply->flow,
                                 .reply = *reply };
    held->reply.flow = &held->flow;
    held->reply.bytes = memcpy(held->bytes, reply->bytes, reply->size);
    list_prepend(&context->held, &held->link);
    context->newly_held++;
    timer_set(context->timers, &held->timer, clock_now() + delay);
}

static bool happens(struct random *random, double percent)
{
    return 100 * random_fraction(random) < percent;
}

void faults_apply(struct datagram_context *context, struct watch *watch, struct reply reply,
                  struct outbox *outbox)
{
    const struct fault_settings *settings = listener_faults(watch->entry->listener);
    if (happens(&watch->random, settings->udp_loss_percent)) {
        count_drop(context, watch->entry, &reply, DROPPED_UDP_LOSS);
        return;
    }
    for (int copies = 1 + happens(&watch->random, settings->udp_duplicate_percent); copies > 0;
         copies--) {
        nanos jitter = (nanos)(random_fraction(&watch->random) * (double)settings->udp_jitter_ms);
        if (settings->udp_delay_ms + jitter > 0)
            hold(context, watch->entry, &reply, settings->udp_delay_ms + jitter);
        else
            outbox_add(outbox, &reply);
        reply.is_duplicate = true;
    }
}

void faults_follow(struct datagram_context *context, const struct listener_set *set)
{
    LIST_FOR_EACH (held, held_reply, &context->held) {
        const struct listener_entry *successor = socket_successor(set, held->entry);
        if (successor) {
            held->entry = successor;
        } else {
            counter_add(&socket_counters(held->entry)->dropped[DROPPED_SEND_FAILED],
                        !held->reply.is_duplicate);
            release(held);
        }
    }
}
