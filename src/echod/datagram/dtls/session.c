#include "echod/datagram/dtls/session.h"

#include "echod/client/connection_log.h"
#include "echod/client/handshake_log.h"
#include "echod/datagram/reply.h"
#include "lib/tls/diagnosis.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* What OpenSSL holds for one session, most of it record buffers. */
enum { SESSION_COST = 80 * 1024 };

/* UDP gives no sign that a client has gone, so no session may last for ever. */
#define DEFAULT_IDLE_TIMEOUT (300 * SECOND)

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
    struct dtls_session *const *found = tfind(key, &context->sessions_by_key, compare_keys);
    return found ? *found : NULL;
}

static struct worker_counters *counters_of(const struct dtls_session *session)
{
    return session->accepted.listener->counters->by_worker[session->accepted.worker];
}

static nanos deadline_of(const struct dtls_session *session)
{
    const struct listener_settings *settings = session->accepted.listener->settings;
    if (!session->is_established && settings->handshake_timeout)
        return session->opened_at + settings->handshake_timeout;
    return session->last_activity +
           (settings->idle_timeout ? settings->idle_timeout : DEFAULT_IDLE_TIMEOUT);
}

void session_schedule(struct dtls_session *session)
{
    nanos wait = dtls_time_to_retransmit(session->ssl);
    timer_set(session->sender.context->timers, &session->timer,
              MIN(deadline_of(session), wait == NEVER ? NEVER : clock_now() + wait));
}

/* Traffic moves the deadline but not the timer, so the timer may fire early. */
static void on_timer(void *owner)
{
    struct dtls_session *session = owner;
    struct tls_wire wire = sender_wire(&session->sender, NULL, 0);
    if (clock_now() < deadline_of(session)) {
        if (dtls_retransmit(session->ssl, &wire)) {
            session_schedule(session);
            return;
        }
        session->failure = tls_diagnose(session->ssl, &session->evidence);
    }
    session_end(session, session->is_established ? CLOSED_IDLE_TIMEOUT : CLOSED_HANDSHAKE_TIMEOUT);
}

static bool admit(const struct sender *sender, struct accepted_socket *accepted)
{
    struct server *server = sender->context->server;
    struct listener *listener = sender->entry->listener;
    const struct address client = address_from_socket(&sender->flow.peer);
    const struct applicant applicant = { listener, &client, 0 };
    if (!admit_memory(&server->admission, &applicant, sender->context->account, SESSION_COST) ||
        !server_admit(server, accepted, -1, &client, listener, NULL))
        return false;
    server_keep(server, accepted, loop_index(sender->context->loop));
    return true;
}

/* NULL without memory. */
static struct dtls_session *add(const struct sender *sender, const struct accepted_socket *accepted)
{
    struct dtls_session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session_key_set(&session->key, sender->entry->socket, &sender->flow);
    if (!tsearch(session, &sender->context->sessions_by_key, compare_keys)) {
        free(session);
        return NULL;
    }
    list_prepend(&sender->context->sessions, &session->link);
    session->sender = *sender;
    session->accepted = *accepted;
    session->timer = (struct timer){ .fire = on_timer, .owner = session };
    session->opened_at = session->last_activity = clock_now();
    return session;
}

struct dtls_session *session_open(const struct sender *sender, SSL *ssl, const char *client_random)
{
    struct datagram_context *context = sender->context;
    struct accepted_socket accepted;
    struct dtls_session *session = NULL;
    if (admit(sender, &accepted) && !(session = add(sender, &accepted))) {
        errno = ENOMEM;
        log_shortage(&accepted, &context->shortages);
        server_dismiss(context->server, &accepted);
    }
    if (!session) {
        SSL_free(ssl);
        return NULL;
    }
    session->ssl = ssl;
    memcpy(session->client_random, client_random, sizeof session->client_random);
    tls_evidence_attach(ssl, &session->evidence);
    buffer_account_add(context->account, SESSION_COST);
    counter_add(&counters_of(session)->accepted, 1);
    log_opened(&session->accepted);
    return session;
}

void session_end(struct dtls_session *session, enum close_reason reason)
{
    struct datagram_context *context = session->sender.context;
    struct tls_wire wire = sender_wire(&session->sender, NULL, 0);
    /* After a reset, the address belongs to the client's next session. */
    if (reason != CLOSED_RESET)
        tls_session_close(session->ssl, &wire);
    if (!session->is_established)
        handshake_log_failure(context->server, &session->accepted, session->ssl, &session->evidence,
                              session->failure, reason);
    counter_add(&counters_of(session)->closed[reason], 1);
    if (log_enabled(LEVEL_DEBUG))
        log_closed(&session->accepted, &(struct closing_facts){ reason, session->opened_at,
                                                                session->received, session->sent });

    if (context->next_to_list == session)
        context->next_to_list = list_next(session, dtls_session);
    list_remove(&context->sessions, &session->link);
    tdelete(session, &context->sessions_by_key, compare_keys);
    timer_set(context->timers, &session->timer, NEVER);
    buffer_account_add(context->account, -SESSION_COST);
    tls_session_free(session->ssl);
    server_dismiss(context->server, &session->accepted);
    free(session);
}

/* With another number of sockets, the kernel would give the client's datagrams to another one. */
static bool can_go_on(const struct dtls_session *session, const struct listener *successor)
{
    return successor->dtls && successor->settings->udp_sockets ==
                                  session->sender.entry->listener->settings->udp_sockets;
}

void sessions_follow(struct datagram_context *context, const struct listener_set *set)
{
    LIST_FOR_EACH (each, dtls_session, &context->sessions) {
        const struct listener_entry *successor = socket_successor(set, each->sender.entry);
        if (successor && can_go_on(each, successor->listener)) {
            each->sender.entry = successor;
        } else {
            /* A close_notify that was held back would never leave. */
            each->sender.skips_faults = true;
            session_end(each, CLOSED_SHUTDOWN);
        }
    }
}

void sessions_list(struct datagram_context *context, struct listing_slice *slice)
{
    if (slice->is_first)
        context->next_to_list = list_first(&context->sessions, dtls_session);
    while (slice->count < LISTING_SLICE && context->next_to_list) {
        const struct dtls_session *session = context->next_to_list;
        struct client_facts *facts =
            listing_add(slice, &session->accepted, session->opened_at, session->ssl);
        facts->received = session->received;
        facts->sent = session->sent;
        context->next_to_list = list_next(session, dtls_session);
    }
}
