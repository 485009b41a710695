#include "echod/client/client_list.h"

#include <string.h>

/* This part of the heavy clients is dropped before the memory is measured again. */
enum { RELIEF_DIVISOR = 8 };

#define RELIEF_BACKOFF (10 * MILLISECOND)

void client_open(struct client_list *list, struct client *client)
{
    client->last_activity = clock_now();
    if (!client->opened_at)
        client->opened_at = client->last_activity;
    counter_add(&client_counters(client)->accepted, 1);
    list_append(&list->all, &client->link);
    list->count++;
}

static void describe(const struct client_list *list, const struct client *client,
                     struct client_facts *facts)
{
    *facts = (struct client_facts){ .client = *client, .age = clock_now() - client->opened_at };
    memcpy(facts->listener, client->listener->name, sizeof facts->listener);
    list->kind->describe(client, facts);
}

static void log_closed(const struct client_list *list, const struct client *client,
                       enum close_reason reason)
{
    struct client_facts facts;
    describe(list, client, &facts);
    const struct fields fields =
        FIELDS(field_number("worker", client->worker), field_number("bytes", client->sent),
               field_decimal("seconds", clock_seconds(facts.age), 3),
               field_text("reason", close_reason_names[reason]),
               field_number("received", client->received),
               field_if(facts.is_tcp, field_decimal("rtt_ms", facts.rtt_ms, 3)),
               field_if(facts.is_tcp, field_number("retransmits", facts.retransmits)));
    client_log(client,
               (struct log_record){ .level = LEVEL_DEBUG, .message = "closed", .fields = fields });
}

void client_close(struct client_list *list, struct client *client, enum close_reason reason)
{
    counter_add(&client_counters(client)->closed[reason], 1);
    if (log_enabled(LEVEL_DEBUG))
        log_closed(list, client, reason);
    if (list->next_to_list == client)
        list->next_to_list = list_next(client, client);
    list_remove(&list->all, &client->link);
    list->count--;
    server_dismiss(list->server, client);
}

static void drop_for_memory(struct client_list *list, struct client *client)
{
    struct log_limit *limit = &list->server->shortages;
    if (log_limit_allows(limit, 1))
        client_log(client,
                   (struct log_record){
                       .level = LEVEL_WARNING,
                       .message = "connection dropped",
                       .fields = FIELDS(field_text("reason", close_reason_names[CLOSED_MEMORY]),
                                        field_text("remedy", "raise the memory limit of echod's "
                                                             "cgroup, and reload")),
                       .limit = limit });
    list->kind->drop(client, CLOSED_MEMORY);
}

/* Only clients that are more silent than the average are dropped, so one that is at work among
 * stalled ones is not. False: there was none. */
static bool drop_some(struct client_list *list, nanos now)
{
    long heavy = 0;
    double silence = 0;
    LIST_FOR_EACH (each, client, &list->all) {
        if (list->kind->is_heavy(each)) {
            heavy++;
            silence += (double)(now - each->last_activity);
        }
    }
    long dropped = 0;
    LIST_FOR_EACH (each, client, &list->all) {
        if (dropped > heavy / RELIEF_DIVISOR)
            break;
        if ((double)(now - each->last_activity) * (double)heavy > silence &&
            list->kind->is_heavy(each)) {
            drop_for_memory(list, each);
            dropped++;
        }
    }
    return dropped > 0;
}

void client_list_relieve_memory(struct client_list *list)
{
    struct memory_account *memory = &list->server->memory;
    while (memory_pressure(memory) == MEMORY_EXHAUSTED) {
        nanos now = clock_now();
        if (now < list->next_relief)
            return;
        if (drop_some(list, now))
            memory_trim(memory);
        else
            list->next_relief = now + RELIEF_BACKOFF;
    }
}

void client_list_rewind(struct client_list *list)
{
    list->next_to_list = list_first(&list->all, client);
}

bool client_list_next(struct client_list *list, struct client_facts *facts)
{
    const struct client *client = list->next_to_list;
    if (client) {
        describe(list, client, facts);
        list->next_to_list = list_next(client, client);
    }
    return client;
}

bool client_list_order_next(struct client_list *list, struct fault_order *order)
{
    struct client *client = list->next_to_list;
    if (!client)
        return false;
    list->next_to_list = list_next(client, client);
    if (client->id >= order->first_id && client->id <= order->last_id &&
        (!order->listener || text_equal(order->listener, client->listener->name))) {
        order->found++;
        order->touched += list->kind->obey(client, order);
    }
    return true;
}
