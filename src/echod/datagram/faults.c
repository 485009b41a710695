#include "echod/datagram/faults.h"

#include "echod/datagram/reply.h"

#include <stdlib.h>
#include <string.h>

struct held_reply {
    struct timer timer;
    struct list_link link;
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
    timer_set(held->context->timers, &held->timer, NEVER);
    buffer_account_add(held->context->account, -(long long)(sizeof *held + held->reply.size));
    list_remove(&held->context->held, &held->link);
    free(held);
}

static void on_due(void *owner)
{
    struct held_reply *held = owner;
    reply_send(held->context, held->entry, &held->reply, 1);
    release(held);
}

static void hold(struct datagram_context *context, const struct listener_entry *entry,
                 const struct reply *reply, nanos delay)
{
    bool has_room = !buffer_account_is_over_budget(context->account);
    struct held_reply *held = has_room ? malloc(sizeof *held + reply->size) : NULL;
    if (!held) {
        count_drop(context, entry, reply, has_room ? DROPPED_SEND_FAILED : DROPPED_MAX_BUFFER_MIB);
        return;
    }
    *held = (struct held_reply){ .timer = { .fire = on_due, .owner = held },
                                 .context = context,
                                 .entry = entry,
                                 .flow = *reply->flow,
                                 .reply = *reply };
    held->reply.flow = &held->flow;
    held->reply.bytes = memcpy(held->bytes, reply->bytes, reply->size);
    list_prepend(&context->held, &held->link);
    buffer_account_add(context->account, (long long)(sizeof *held) + (long long)reply->size);
    timer_set(context->timers, &held->timer, clock_now() + delay);
}

static bool happens(struct random *random, double percent)
{
    return 100 * random_fraction(random) < percent;
}

void faults_apply(struct datagram_context *context, struct watch *watch, struct reply reply)
{
    const struct listener_settings *settings = watch->entry->listener->settings;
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
            reply_send(context, watch->entry, &reply, 1);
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
