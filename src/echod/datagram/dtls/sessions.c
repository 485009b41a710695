#include "echod/datagram/dtls/sessions.h"

#include "echod/client/handshake_log.h"
#include "echod/datagram/faults.h"
#include "echod/datagram/reply.h"
#include "echod/settings/fault_patch.h"
#include "lib/base/socket.h"
#include "lib/tls/diagnosis.h"
#include "lib/tls/facts.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* What OpenSSL holds for one session, most of it record buffers. */
    SESSION_COST = 80 * 1024,
    WAITING_BYTES_MAX = 2 * DATAGRAM_SIZE_MAX,
    LOSSES_BEFORE_SHRINKING = 2,
    DTLS_SMALL_MTU = 512,
    NEWCOMERS_MAX = 256,
    NEWCOMERS_PER_PEER_MAX = 2,
};

/* The part of max_buffer_mib that sessions may fill. The rest is for output, and for newcomers. */
#define TABLE_PART 0.75

/* UDP gives no sign that a client has gone, so no session may last for ever. */
#define DEFAULT_IDLE_TIMEOUT (300 * SECOND)
#define FIRST_RETRANSMISSION_WAIT SECOND
#define RECHECK_INTERVAL (50 * MILLISECOND)

static void send_datagram(struct sender *sender, const char *records, size_t size)
{
    const struct listener_entry *entry = sender->entry;
    struct reply reply = { .flow = &sender->flow,
                           .bytes = records,
                           .size = size,
                           .overhead = size - MIN(sender->payload_size, size) };
    struct outbox outbox = { 0 };
    if (faults_are_wanted(entry->listener) && !sender->skips_faults) {
        const struct fault_settings *faults = listener_faults(entry->listener);
        sender->longest_delay =
            MAX(sender->longest_delay, faults->udp_delay_ms + faults->udp_jitter_ms);
        faults_apply(sender->context, entry->watches, reply, &outbox);
    } else {
        outbox_add(&outbox, &reply);
    }
    outbox_send(sender->context, entry, &outbox);
}

/* When OpenSSL packs the last flight, it may overlook what encryption adds to the Finished. */
static void transmit(void *argument, const void *bytes, size_t total)
{
    struct sender *sender = argument;
    const char *records = bytes;
    size_t first = 0;
    for (size_t at = 0, size; sender->mtu && (size = dtls_record_size(records + at, total - at));
         at += size) {
        if (at > first && at + size - first > sender->mtu) {
            send_datagram(sender, records + first, at - first);
            first = at;
        }
    }
    send_datagram(sender, records + first, total - first);
}

struct tls_wire sender_wire(struct sender *sender, const char *received, size_t size)
{
    return (struct tls_wire){
        .received = received, .received_size = size, .transmit = transmit, .context = sender
    };
}

void session_key_set(struct session_key *key, const struct listen_socket *socket,
                     const struct flow *flow)
{
    const struct address client = address_from_socket(&flow->peer);
    memset(key, 0, sizeof *key);
    key->socket = socket;
    key->client = client.ip;
    key->asked = flow->asked.ip;
    key->scope = client.scope;
    key->port = client.port;
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct session_key));
}

struct dtls_session *session_find(const struct datagram_context *context,
                                  const struct session_key *key)
{
    char *const *found = tfind(key, &context->sessions_by_key, compare_keys);
    return found ? (void *)(*found - offsetof(struct dtls_session, key)) : NULL;
}

static void charge(struct dtls_session *session, long long change)
{
    session->client.held += (uint32_t)change;
    peer_charge(session->sender.context, session->peer, change);
}

static nanos deadline_of(const struct dtls_session *session)
{
    nanos handshake = session->is_established
                          ? NEVER
                          : client_handshake_deadline(&session->client, session->waited_for_server);
    if (handshake != NEVER)
        return handshake + session->sender.longest_delay;
    return client_idle_deadline(&session->client, DEFAULT_IDLE_TIMEOUT) +
           session->sender.longest_delay +
           MAX(session->excused_at - session->client.last_activity, 0);
}

static void shrink_flights(struct dtls_session *session)
{
    if (session->sender.mtu <= DTLS_SMALL_MTU)
        return;
    session->sender.mtu = DTLS_SMALL_MTU;
    SSL_set_mtu(session->ssl, session->sender.mtu);
}

void session_schedule(struct dtls_session *session)
{
    nanos deadline = deadline_of(session);
    nanos wait = dtls_time_to_retransmit(session->ssl);
    /* OpenSSL also repeats a flight while it reads, so only its doubled wait tells that it has. If
     * that copy is lost too, the next is to be small. */
    if (wait != NEVER && wait > FIRST_RETRANSMISSION_WAIT)
        shrink_flights(session);
    timer_set(session->sender.context->timers, &session->timer,
              wait == NEVER ? deadline : MIN(deadline, clock_now() + wait));
}

/* The client is not to blame for a time in which its datagram may have been lost to a full socket.
 * The credit is bounded, or an overflow now and then would keep a dead session for ever. */
static void credit_overflow(struct dtls_session *session)
{
    const struct client *client = &session->client;
    nanos overflowed_at = session->key.socket->overflowed_at;
    if (session->excused_at < client_idle_deadline(client, DEFAULT_IDLE_TIMEOUT))
        session->excused_at = overflowed_at;
    session->waited_for_server = MAX(session->waited_for_server, overflowed_at - client->opened_at);
}

static bool may_have_unread_datagram(const struct dtls_session *session)
{
    const struct listen_socket *socket = session->key.socket;
    return socket->emptied_at < deadline_of(session) && socket_receive_buffer(socket->fd).used > 0;
}

void session_note_lost_flight(struct dtls_session *session)
{
    if (++session->lost_flights >= LOSSES_BEFORE_SHRINKING)
        shrink_flights(session);
}

/* Traffic moves the deadline but not the timer, so the timer may fire early. */
static void on_timer(void *owner)
{
    struct dtls_session *session = owner;
    struct tls_wire wire = sender_wire(&session->sender, NULL, 0);
    nanos now = clock_now();
    credit_overflow(session);
    if (now < deadline_of(session)) {
        if (dtls_retransmit(session->ssl, &wire)) {
            session_schedule(session);
            return;
        }
        session->failure = tls_diagnose(session->ssl, &session->evidence);
    } else if (may_have_unread_datagram(session)) {
        timer_set(session->sender.context->timers, &session->timer, now + RECHECK_INTERVAL);
        return;
    }
    session_end(session, session->is_established ? CLOSED_IDLE_TIMEOUT : CLOSED_HANDSHAKE_TIMEOUT);
}

bool session_queue(struct dtls_session *session, const char *bytes, size_t size)
{
    struct datagram_context *context = session->sender.context;
    size_t cost = sizeof(struct waiting_datagram) + size;
    struct waiting_datagram *copy =
        session->client.held + cost <= SESSION_COST + WAITING_BYTES_MAX ? malloc(cost) : NULL;
    if (!copy)
        return false;
    copy->size = size;
    memcpy(copy->bytes, bytes, size);
    list_append(&session->waiting, &copy->link);
    charge(session, (long long)cost);
    if (session->queue)
        return true;

    /* A timer that is overdue shows that the worker has been late since then. */
    nanos now = clock_now();
    session->queued_at = session->timer.due ? MIN(session->timer.due, now) : now;
    timer_set(context->timers, &session->timer, NEVER);
    session->queue = &context->handshakes[session->ssl ? HANDSHAKES_BEGUN : HANDSHAKES_NEW];
    list_append(session->queue, &session->queue_link);
    return true;
}

static void leave_queue(struct dtls_session *session)
{
    if (session->queue)
        list_remove(session->queue, &session->queue_link);
    session->queue = NULL;
}

struct dtls_session *session_dequeue(struct datagram_context *context)
{
    for (size_t i = 0; i < HANDSHAKE_QUEUE_COUNT; i++) {
        struct dtls_session *session =
            list_item(context->handshakes[i].first, dtls_session, queue_link);
        if (session) {
            leave_queue(session);
            session->waited_for_server += clock_now() - session->queued_at;
            return session;
        }
    }
    return NULL;
}

void session_drop_waiting(struct dtls_session *session)
{
    struct waiting_datagram *first = list_first(&session->waiting, waiting_datagram);
    list_remove(&session->waiting, &first->link);
    charge(session, -(long long)(sizeof *first + first->size));
    free(first);
}

/* The limit that leaves no place for a session that would add `size`, or REFUSAL_COUNT. */
static enum refusal find_full_limit(const struct server *server, const struct client *client,
                                    long long size)
{
    if (!memory_listener_may_hold(&server->memory, &client->listener->counters->memory, size,
                                  TABLE_PART))
        return REFUSED_MAX_BUFFER_MIB;
    return server->admission.open < server->admission.limit ? REFUSAL_COUNT
                                                            : REFUSED_MAX_CONNECTIONS;
}

/* The peer with the most sessions, if that is at least two more than `own` has. With less of a
 * lead, healthy devices would push each other out in turn. NULL too if one eviction would make no
 * room. Memory is shared out by listener, so there only a peer of the same listener counts. */
static const struct peer *find_crowding_peer(const struct datagram_context *context,
                                             const struct client *client, const struct peer *own,
                                             enum refusal full)
{
    const struct admission *admission = &context->server->admission;
    if (admission->open > admission->limit)
        return NULL;
    const struct peer *found = NULL;
    size_t least = (own ? own->session_count : 0) + 2;
    LIST_FOR_EACH (each, peer, &context->peers) {
        if ((full == REFUSED_MAX_CONNECTIONS || each->key.counters == client->listener->counters) &&
            each->session_count >= least) {
            found = each;
            least = each->session_count + 1;
        }
    }
    return found;
}

static bool has_room_for_newcomer(const struct datagram_context *context,
                                  const struct client *client, enum refusal full)
{
    const struct peer *own = peer_find(context, client->listener, &client->address);
    return context->newcomer_count < NEWCOMERS_MAX &&
           (!own || own->newcomer_count < NEWCOMERS_PER_PEER_MAX) &&
           memory_listener_may_hold(&context->server->memory, &client->listener->counters->memory,
                                    SESSION_COST, 1) &&
           find_crowding_peer(context, client, own, full);
}

static bool admit(const struct sender *sender, struct client *client, bool *is_newcomer)
{
    struct server *server = sender->context->server;
    if (!admit_address(&server->admission, client))
        return false;
    if (!server_admit_to_memory(server, client)) {
        counter_add(&socket_counters(sender->entry)->dropped[DROPPED_MEMORY], 1);
        return false;
    }
    enum refusal full = find_full_limit(server, client, SESSION_COST);
    if (full == REFUSAL_COUNT)
        return admit_to_place(&server->admission, client);
    *is_newcomer = has_room_for_newcomer(sender->context, client, full);
    return *is_newcomer || admission_refuse(&server->admission, client, full);
}

static void join_peer(struct dtls_session *session, bool is_newcomer)
{
    session->is_newcomer = is_newcomer;
    session->peer->newcomer_count += is_newcomer;
    session->sender.context->newcomer_count += is_newcomer;
    session->peer->session_count += !is_newcomer;
    if (!is_newcomer)
        list_append(&session->peer->sessions, &session->peer_link);
}

static void leave_peer(struct dtls_session *session)
{
    session->peer->newcomer_count -= session->is_newcomer;
    session->sender.context->newcomer_count -= session->is_newcomer;
    session->peer->session_count -= !session->is_newcomer;
    if (!session->is_newcomer)
        list_remove(&session->peer->sessions, &session->peer_link);
}

/* NULL without memory. */
static struct dtls_session *add(const struct sender *sender, const struct client *client)
{
    struct datagram_context *context = sender->context;
    struct dtls_session *session = malloc(sizeof *session);
    if (!session)
        return NULL;
    *session = (struct dtls_session){ .client = *client,
                                      .sender = *sender,
                                      .timer = { .fire = on_timer, .owner = session } };
    session_key_set(&session->key, sender->entry->socket, &sender->flow);
    if (tsearch(&session->key, &context->sessions_by_key, compare_keys)) {
        session->peer =
            peer_charge_first(context, client->listener, &client->address, SESSION_COST);
        session->client.held = SESSION_COST;
        if (session->peer)
            return session;
        tdelete(&session->key, &context->sessions_by_key, compare_keys);
    }
    free(session);
    return NULL;
}

struct dtls_session *session_open(const struct sender *sender, const char *client_random)
{
    struct server *server = sender->context->server;
    const struct address address = address_from_socket(&sender->flow.peer);
    struct client client;
    server_enrol(server, &client, sender->entry->listener, &address);
    bool is_newcomer = false;
    struct dtls_session *session = NULL;
    if (admit(sender, &client, &is_newcomer) && !(session = add(sender, &client))) {
        errno = ENOMEM;
        client_log_shortage(&client, &server->shortages);
    }
    if (!session) {
        server_dismiss(server, &client);
        return NULL;
    }
    memcpy(session->client_random, client_random, sizeof session->client_random);
    join_peer(session, is_newcomer);
    server_assign(server, &session->client, sender->entry->socket->worker);
    client_open(&sender->context->sessions, &session->client);
    client_log_opened(&session->client);
    return session;
}

static void evict_longest_silent(const struct peer *peer)
{
    struct dtls_session *victim = list_item(peer->sessions.first, dtls_session, peer_link);
    for (struct list_link *link = peer->sessions.first; link; link = link->next) {
        struct dtls_session *each = list_item(link, dtls_session, peer_link);
        if (each->client.last_activity < victim->client.last_activity)
            victim = each;
    }
    struct log_limit *limit = &victim->sender.context->server->evictions;
    if (log_limit_allows(limit, 1))
        client_log(&victim->client,
                   (struct log_record){
                       .level = LEVEL_WARNING,
                       .message = "session evicted",
                       .fields = FIELDS(field_number("sessions", peer->session_count),
                                        field_text("remedy", "have the client send close_notify, "
                                                             "or lower idle_timeout")),
                       .limit = limit });
    session_end(victim, CLOSED_EVICTED);
}

bool session_establish(struct dtls_session *session)
{
    struct client *client = &session->client;
    struct server *server = session->sender.context->server;
    session->is_established = true;
    client->last_activity = clock_now();
    if (!session->is_newcomer)
        return true;
    enum refusal full = find_full_limit(server, client, 0);
    if (full != REFUSAL_COUNT) {
        const struct peer *crowding =
            find_crowding_peer(session->sender.context, client, session->peer, full);
        if (!crowding)
            return admission_refuse(&server->admission, client, full);
        evict_longest_silent(crowding);
    }
    leave_peer(session);
    join_peer(session, false);
    return admit_to_place(&server->admission, client);
}

void session_end(struct dtls_session *session, enum close_reason reason)
{
    struct datagram_context *context = session->sender.context;
    struct tls_wire wire = sender_wire(&session->sender, NULL, 0);
    if (session->ssl) {
        /* After a reset, the address belongs to the client's next session. */
        if (reason != CLOSED_RESET)
            tls_session_close(session->ssl, &wire);
        if (!session->is_established)
            handshake_log_failure(context->server, &session->client, session->ssl,
                                  &session->evidence, session->failure, reason);
        tls_session_free(session->ssl);
        session->ssl = NULL;
    }
    tdelete(&session->key, &context->sessions_by_key, compare_keys);
    timer_set(context->timers, &session->timer, NEVER);
    leave_queue(session);
    leave_peer(session);
    while (session->waiting.first)
        session_drop_waiting(session);
    charge(session, -SESSION_COST);
    client_close(&context->sessions, &session->client, reason);
    free(session);
}

/* With another number of sockets, the kernel would give the client's datagrams to another one. */
static bool can_go_on(const struct dtls_session *session, const struct listener *successor)
{
    return successor->dtls && successor->settings->udp_sockets ==
                                  session->sender.entry->listener->settings->udp_sockets;
}

static void drop(struct client *client, enum close_reason reason)
{
    struct dtls_session *session = (struct dtls_session *)client;
    /* A close_notify that was held back might never leave. */
    session->sender.skips_faults = true;
    session_end(session, reason);
}

void sessions_follow(struct datagram_context *context, const struct listener_set *set)
{
    LIST_FOR_EACH (client, client, &context->sessions.all) {
        struct dtls_session *session = (struct dtls_session *)client;
        const struct listener_entry *successor = socket_successor(set, session->sender.entry);
        if (successor && can_go_on(session, successor->listener))
            session->sender.entry = successor;
        else
            drop(client, CLOSED_SHUTDOWN);
    }
}

static void describe(const struct client *client, struct client_facts *facts)
{
    facts->tls_version = tls_version_if_established(((const struct dtls_session *)client)->ssl);
}

static bool is_heavy(const struct client *client)
{
    return !((const struct dtls_session *)client)->is_established;
}

/* A session has no faults of its own. It has its listener's, as any datagram does. */
static bool obey(struct client *client, const struct fault_order *order)
{
    if (order->verb == ORDER_DROP)
        drop(client, CLOSED_DROPPED);
    return order->verb == ORDER_DROP || order->verb == ORDER_FIND ||
           (order->verb == ORDER_INJECT &&
            fault_patch_apply(order->patch, PROTOCOL_UDP, &(struct fault_settings){ 0 }));
}

void sessions_init(struct datagram_context *context)
{
    static const struct client_kind kind = { describe, is_heavy, drop, obey };
    context->sessions = (struct client_list){ .server = context->server, .kind = &kind };
}
