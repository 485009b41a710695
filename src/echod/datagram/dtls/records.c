#include "echod/datagram/dtls/records.h"

#include "echod/client/handshake_log.h"
#include "echod/datagram/dtls/sessions.h"
#include "echod/datagram/reply.h"
#include "lib/tls/diagnosis.h"

#include <assert.h>
#include <errno.h>
#include <openssl/ssl.h>
#include <string.h>

static void drop_datagram(const struct sender *sender, enum drop_reason reason)
{
    const struct address client = address_from_socket(&sender->flow.peer);
    datagram_drop(sender->context, sender->entry, reason, &client, 1);
}

static enum tls_result send_reply(struct dtls_session *session, const char *bytes, size_t size)
{
    struct tls_wire wire = sender_wire(&session->sender, NULL, 0);
    session->sender.payload_size = size;
    bool is_sent = tls_session_write(session->ssl, &wire, bytes, size, TLS_RECORD_SIZE);
    session->sender.payload_size = 0;
    session->client.sent += size;
    return is_sent ? TLS_DONE : TLS_FAILED;
}

static enum tls_result answer(struct dtls_session *session, const char *payload, size_t size)
{
    struct datagram_context *context = session->sender.context;
    const struct listener_entry *entry = session->sender.entry;
    const struct datagram request = { .flow = session->sender.flow,
                                      .bytes = payload,
                                      .size = size };
    session->client.received += size;
    session->client.last_activity = clock_now();
    datagram_count_received(entry, &request);
    const struct reply reply =
        reply_make(context, entry, &request, session->ssl, context->buffers->replies);
    if (reply.size > 0)
        return send_reply(session, reply.bytes, reply.size);
    counter_add(&socket_counters(entry)->datagrams, 1);
    return TLS_DONE;
}

static bool greet(struct dtls_session *session)
{
    struct sender *sender = &session->sender;
    const struct greeting *greeting = &session->client.listener->settings->greeting;
    if (!greeting->template)
        return true;
    size_t size = reply_render_greeting(sender->context, sender->entry, greeting, &sender->flow,
                                        session->ssl);
    struct tls_wire wire = sender_wire(sender, NULL, 0);
    return tls_session_write(session->ssl, &wire, sender->context->buffers->greeting, size,
                             TLS_SMALL_RECORD_SIZE);
}

/* This and the others below that return a bool return false once they have ended the session. */
static bool end(struct dtls_session *session, enum close_reason reason)
{
    if (reason == CLOSED_TLS_ERROR && session->is_established)
        client_log_tls_failure(&session->client);
    else if (reason == CLOSED_TLS_ERROR)
        session->failure = tls_diagnose(session->ssl, &session->evidence);
    session_end(session, reason);
    return false;
}

static bool shake_hands(struct dtls_session *session, struct tls_wire *wire)
{
    enum tls_result result = tls_session_handshake(session->ssl, wire);
    if (result != TLS_DONE)
        return result == TLS_NEEDS_INPUT || end(session, CLOSED_TLS_ERROR);
    handshake_log_success(&session->client, session->ssl, &session->evidence);
    tls_evidence_attach(session->ssl, NULL);
    if (!session_establish(session))
        return end(session, CLOSED_REFUSED);
    return greet(session) || end(session, CLOSED_TLS_ERROR);
}

static bool take_record(struct dtls_session *session, const char *record, size_t size)
{
    struct tls_wire wire = sender_wire(&session->sender, record, size);
    if (!session->is_established && !shake_hands(session, &wire))
        return false;
    if (!session->is_established)
        return true;
    char *payload = session->sender.context->buffers->decrypted;
    enum tls_result result = TLS_DONE;
    while (result == TLS_DONE &&
           (result = dtls_read(session->ssl, &wire, payload, &size)) == TLS_DONE)
        result = answer(session, payload, size);
    if (wire.has_refused_renegotiation)
        handshake_log_renegotiation(session->sender.context->server, &session->client);
    return result == TLS_NEEDS_INPUT ||
           end(session, result == TLS_CLOSED ? CLOSED_EOF : CLOSED_TLS_ERROR);
}

static bool take_records(struct dtls_session *session, const char *bytes, size_t total)
{
    bool has_valid_record = false;
    for (size_t at = 0, size; (size = dtls_record_size(bytes + at, total - at)); at += size) {
        const char *record = bytes + at;
        if (!dtls_is_plausible(session->ssl, session->sender.mtu, record, size))
            continue;
        /* The client repeats its Finished if the server's last flight has not arrived. */
        if (session->is_established && *record == SSL3_RT_HANDSHAKE)
            session_note_lost_flight(session);
        uint64_t received = session->client.received;
        if (!take_record(session, record, size))
            return false;
        /* OpenSSL discards a replay or a forgery without a word. */
        has_valid_record |= !dtls_is_payload(record) || session->client.received > received;
    }
    if (!has_valid_record)
        drop_datagram(&session->sender, DROPPED_DTLS_INVALID);
    return true;
}

/* A handshake's first turn, with the datagram that had the cookie. */
static bool begin_handshake(struct dtls_session *session, const char *bytes, size_t size)
{
    struct server *server = session->sender.context->server;
    if (!server_admit_to_memory(server, &session->client))
        return end(session, CLOSED_MEMORY);
    session->ssl = tls_session_accept(session->client.listener->dtls);
    if (!session->ssl) {
        errno = ENOMEM;
        client_log_shortage(&session->client, &server->shortages);
        return end(session, CLOSED_ERROR);
    }
    tls_evidence_attach(session->ssl, &session->evidence);
    size_t hello_size = dtls_record_size(bytes, size);
    struct tls_wire wire = sender_wire(&session->sender, bytes, hello_size);
    if (!dtls_take_hello(session->ssl, &wire))
        return end(session, CLOSED_TLS_ERROR);
    session->sender.mtu = (unsigned)session->client.listener->settings->dtls_mtu;
    SSL_set_mtu(session->ssl, session->sender.mtu);
    /* The rest of a hello in fragments may be in the same datagram. */
    return take_record(session, NULL, 0) &&
           (size == hello_size || take_records(session, bytes + hello_size, size - hello_size));
}

bool dtls_serve_handshake(struct datagram_context *context)
{
    struct dtls_session *session = session_dequeue(context);
    if (!session)
        return false;
    for (const struct waiting_datagram *first;
         (first = list_first(&session->waiting, waiting_datagram));) {
        if (!(session->ssl ? take_records : begin_handshake)(session, first->bytes, first->size))
            return true;
        session_drop_waiting(session);
    }
    session_schedule(session);
    return true;
}

/* What a cookie signs. */
struct hello_identity {
    struct session_key key;
    char client_random[DTLS_RANDOM_SIZE];
};

static_assert(sizeof(struct hello_identity) <= DTLS_CLIENT_SIZE_MAX, "a cookie signs it all");

/* Nothing is kept, and `earlier` goes on, until the client has shown that it owns its address. A
 * replay of the hello that began `earlier` has a cookie that is too old. */
static void take_hello(struct sender *sender, const struct datagram *datagram,
                       const struct hello_identity *identity, struct dtls_session *earlier)
{
    const struct dtls_challenge challenge = {
        .secret = sender->context->cookie_secret,
        .client = identity,
        .client_size = sizeof *identity,
        .now = clock_now(),
        .issued_after = earlier ? earlier->client.opened_at : 0,
    };
    const struct tls_wire wire =
        sender_wire(sender, datagram->bytes, dtls_record_size(datagram->bytes, datagram->size));
    enum tls_result result = dtls_check_cookie(&wire, &challenge);
    if (result != TLS_DONE) {
        /* Such a client takes the request for a cookie as a refusal, so no session will tell. */
        if (dtls_hello_needs_1_3(datagram->bytes, datagram->size)) {
            const struct address client = address_from_socket(&sender->flow.peer);
            handshake_log_dtls_1_3(sender->context->server, sender->entry->listener, &client);
        }
        if (result == TLS_FAILED)
            drop_datagram(sender, DROPPED_DTLS_INVALID);
        return;
    }
    if (earlier)
        session_end(earlier, CLOSED_RESET);
    struct dtls_session *session = session_open(sender, identity->client_random);
    if (session && !session_queue(session, datagram->bytes, datagram->size)) {
        client_log_shortage(&session->client, &sender->context->server->shortages);
        session_end(session, CLOSED_ERROR);
    }
}

void dtls_receive(struct datagram_context *context, const struct listener_entry *entry,
                  const struct datagram *datagram)
{
    struct sender sender = { .context = context, .entry = entry, .flow = datagram->flow };
    struct hello_identity identity;
    session_key_set(&identity.key, entry->socket, &datagram->flow);
    struct dtls_session *session = session_find(context, &identity.key);
    const char *random = dtls_hello_random(datagram->bytes, datagram->size);
    bool is_retransmitted = random && session && !session->is_established &&
                            memcmp(random, session->client_random, DTLS_RANDOM_SIZE) == 0;
    if (random && !is_retransmitted) {
        memcpy(identity.client_random, random, DTLS_RANDOM_SIZE);
        take_hello(&sender, datagram, &identity, session);
    } else if (!session) {
        drop_datagram(&sender, DROPPED_DTLS_INVALID);
    } else if (session->is_established) {
        take_records(session, datagram->bytes, datagram->size);
    } else if (!is_retransmitted || !session->queue) {
        /* A queued session is about to answer, so it needs no second copy of the hello. */
        if (!session_queue(session, datagram->bytes, datagram->size))
            drop_datagram(&sender, DROPPED_MAX_BUFFER_MIB);
    }
}
