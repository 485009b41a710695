#include "datagram/udp.h"

#include "base/datagram.h"

#include <errno.h>

/* Bounded, so that a flood cannot starve the worker's connections. */
enum { DATAGRAM_BATCH = 32 };

/* A service on such a port may answer the answer, for ever. */
static enum drop_reason judge_source_port(const struct listener_set *set, uint16_t port)
{
    if (port < IPPORT_RESERVED)
        return DROPPED_LOW_SOURCE_PORT;
    return listener_set_has_udp_port(set, port) ? DROPPED_OWN_SOURCE_PORT : NOT_DROPPED;
}

static enum drop_reason judge(const struct udp_context *udp, const struct listener_entry *entry,
                              const struct datagram *datagram, const struct address *client)
{
    if (datagram->is_for_many)
        return DROPPED_BROADCAST;
    enum access access = listener_access(entry->listener, client);
    if (access == ACCESS_DENIED || access == ACCESS_NOT_ALLOWED)
        return access == ACCESS_DENIED ? DROPPED_DENY : DROPPED_ALLOW;
    enum drop_reason reason = judge_source_port(udp->set, client->port);
    if (reason != NOT_DROPPED && access != ACCESS_NAMED)
        return reason;
    long rate = entry->listener->settings->udp_rate;
    if (rate && !rate_table_allows(entry->socket->rates, client, rate, clock_now()))
        return DROPPED_UDP_RATE;
    return NOT_DROPPED;
}

static bool echo_datagram(struct udp_context *udp, const struct listener_entry *entry)
{
    char *payload = udp->payload;
    struct datagram datagram;
    ssize_t size = datagram_receive(entry->socket->fd, &datagram, payload, sizeof udp->payload);
    if (size < 0)
        return false;
    turn_note_work(udp->turn);
    const struct address client = address_from_socket(&datagram.peer);
    struct worker_counters *counts =
        counters_of_worker(entry->listener->counters, loop_index(udp->loop));
    if (!counts)
        return true;
    counter_add(&counts->received_bytes, (uint64_t)size);
    if (log_enabled(LEVEL_TRACE))
        log_hex_dump(&client, 0, payload, (size_t)size,
                     FIELDS(field_text("listener", entry->listener->name)));

    enum drop_reason reason = judge(udp, entry, &datagram, &client);
    if (reason == NOT_DROPPED &&
        datagram_answer(entry->socket->fd, &datagram, payload, (size_t)size) < 0)
        reason = DROPPED_SEND_FAILED;
    if (reason == NOT_DROPPED) {
        counter_add(&counts->sent_bytes, (uint64_t)size);
        counter_add(&counts->datagrams, 1);
        return true;
    }
    counter_add(&counts->dropped[reason], 1);
    log_limited(&udp->server->drops[reason], "datagram dropped",
                field_text("reason", drop_reason_names[reason]),
                field_text("listener", entry->listener->name), field_address("client", &client));
    return true;
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
    const struct watch *watch = context;
    for (int i = 0; i < DATAGRAM_BATCH && echo_datagram(watch->watcher, watch->entry); i++)
        continue;
}

/* By its descriptor, so that a socket and its rate table keep their worker across a reload. */
static bool is_ours(const struct udp_context *udp, const struct listener_entry *entry)
{
    return entry->socket->protocol == PROTOCOL_UDP &&
           (unsigned)entry->socket->fd % udp->server->worker_count == loop_index(udp->loop);
}

static void udp_stop(struct udp_context *udp)
{
    if (!udp->set)
        return;
    for (size_t i = 0; i < udp->set->entry_count; i++)
        if (is_ours(udp, &udp->set->entries[i]))
            event_del(&udp->set->entries[i].watches->event);
    event_del(&udp->retry);
    udp->set = NULL;
}

static void watch_sockets(evutil_socket_t fd, short what, void *context)
{
    struct udp_context *udp = context;
    for (size_t i = 0; i < udp->set->entry_count; i++) {
        const struct listener_entry *entry = &udp->set->entries[i];
        if (!is_ours(udp, entry) || event_add(&entry->watches->event, NULL) == 0)
            continue;
        log_limited(&udp->shortages, "cannot receive",
                    field_text("listener", entry->listener->name), field_errno());
        loop_set_timer(udp->loop, &udp->retry, REST_FOR_RESOURCES);
    }
}

void udp_follow(struct udp_context *udp, const struct listener_set *set)
{
    udp_stop(udp);
    udp->set = set;
    if (!set)
        return;
    struct event_base *base = loop_base(udp->loop);
    for (size_t i = 0; i < udp->set->entry_count; i++) {
        const struct listener_entry *entry = &udp->set->entries[i];
        if (is_ours(udp, entry))
            watch_assign(entry->watches, entry, base, on_datagrams, udp);
    }
    evtimer_assign(&udp->retry, base, watch_sockets, udp);
    watch_sockets(-1, 0, udp);
}
