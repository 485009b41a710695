#include "echo/udp.h"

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

static enum drop_reason judge(const struct worker *worker, const struct listener_entry *entry,
                              const struct datagram *datagram, const struct address *client)
{
    if (datagram->is_for_many)
        return DROPPED_BROADCAST;
    enum access access = listener_access(entry->listener, client);
    if (access == ACCESS_DENIED || access == ACCESS_NOT_ALLOWED)
        return access == ACCESS_DENIED ? DROPPED_DENY : DROPPED_ALLOW;
    enum drop_reason reason = judge_source_port(worker->set, client->port);
    if (reason != NOT_DROPPED && access != ACCESS_NAMED)
        return reason;
    long rate = entry->listener->settings->udp_rate;
    if (rate && !rate_table_allows(entry->socket->rates, client, rate, clock_now()))
        return DROPPED_UDP_RATE;
    return NOT_DROPPED;
}

static bool echo_datagram(struct worker *worker, const struct listener_entry *entry)
{
    char *payload = worker->scratch->received;
    struct datagram datagram;
    ssize_t size = datagram_receive(entry->socket->fd, &datagram, payload, TURN_SIZE);
    if (size < 0)
        return false;
    worker->work++;
    const struct address client = address_from_socket(&datagram.peer);
    struct worker_counters *counts =
        &entry->listener->counters->by_worker[loop_index(worker->loop)];
    counter_add(&counts->received_bytes, (uint64_t)size);
    if (log_enabled(LEVEL_TRACE))
        log_hex_dump(ADDRESS_TEXT(&client), 0, payload, (size_t)size);

    enum drop_reason reason = judge(worker, entry, &datagram, &client);
    if (reason == NOT_DROPPED &&
        datagram_answer(entry->socket->fd, &datagram, payload, (size_t)size) < 0)
        reason = DROPPED_SEND_FAILED;
    if (reason == NOT_DROPPED) {
        counter_add(&counts->sent_bytes, (uint64_t)size);
        counter_add(&counts->datagrams, 1);
        return true;
    }
    counter_add(&counts->dropped[reason], 1);
    log_limited(&worker->server->drops[reason], 1,
                "datagram dropped reason=%s listener=%s client=%s", drop_reason_names[reason],
                QUOTED(entry->listener->name), ADDRESS_TEXT(&client));
    return true;
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
    const struct watch *watch = context;
    for (int i = 0; i < DATAGRAM_BATCH && echo_datagram(watch->watcher, watch->entry); i++)
        continue;
}

/* By its descriptor, so that a socket and its rate table keep their worker across a reload. */
static bool is_ours(const struct worker *worker, const struct listener_entry *entry)
{
    return entry->socket->protocol == PROTOCOL_UDP &&
           (unsigned)entry->socket->fd % worker->server->worker_count == loop_index(worker->loop);
}

void udp_stop(struct worker *worker)
{
    if (!worker->set)
        return;
    for (size_t i = 0; i < worker->set->entry_count; i++)
        if (is_ours(worker, &worker->set->entries[i]))
            event_del(&worker->set->entries[i].watches->event);
    event_del(&worker->udp_retry);
    worker->set = NULL;
}

static void watch_sockets(evutil_socket_t fd, short what, void *context)
{
    struct worker *worker = context;
    for (size_t i = 0; i < worker->set->entry_count; i++) {
        const struct listener_entry *entry = &worker->set->entries[i];
        if (!is_ours(worker, entry) || event_add(&entry->watches->event, NULL) == 0)
            continue;
        log_limited(&worker->shortages, 1, "cannot receive listener=%s cause=\"%m\"",
                    QUOTED(entry->listener->name));
        loop_set_timer(worker->loop, &worker->udp_retry, REST_FOR_RESOURCES);
    }
}

static void follow(void *state, void *set)
{
    struct worker *worker = state;
    udp_stop(worker);
    worker->set = set;
    if (!set)
        return;
    struct event_base *base = loop_base(worker->loop);
    for (size_t i = 0; i < worker->set->entry_count; i++) {
        const struct listener_entry *entry = &worker->set->entries[i];
        if (is_ours(worker, entry))
            watch_assign(entry->watches, entry, base, on_datagrams, worker);
    }
    evtimer_assign(&worker->udp_retry, base, watch_sockets, worker);
    watch_sockets(-1, 0, worker);
}

void udp_follow(struct group *workers, const struct listener_set *before, struct listener_set *set)
{
    /* Without UDP, a reload need not wait for any worker. */
    if (set->has_udp || (before && before->has_udp))
        group_call(workers, follow, set->has_udp ? set : NULL);
}
