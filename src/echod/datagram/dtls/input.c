#include "echod/datagram/dtls/input.h"

#include "echod/client/connection_log.h"
#include "echod/client/handshake_log.h"
#include "echod/datagram/dtls/session.h"
#include "echod/datagram/reply.h"
#include "lib/tls/diagnosis.h"

#include <assert.h>
#include <openssl/ssl.h>
#include <string.h>

static void drop(const struct sender *sender, enum drop_reason reason)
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
    session->sent += size;
    return is_sent ? TLS_DONE : TLS_FAILED;
}

static enum tls_result answer(struct dtls_session *session, const char *payload, size_t size)
{
    struct datagram_context *context = session->sender.context;
    const struct listener_entry *entry = session->sender.entry;
    const struct datagram request = { .flow = session->sender.flow,
                                      .bytes = payload,
                                      .size = size };
    session->received += size;
    session->last_activity = clock_now();
    datagram_count_received(entry, &request);
    char *reply = context->buffers->replies;
    ssize_t reply_size = reply_make(context, entry, &request, session->ssl, reply);
    if (reply_size > 0)
        return send_reply(session, reply, (size_t)reply_size);
    counter_add(&socket_counters(entry)->datagrams, 1);
    return TLS_DONE;
}

static bool establish(struct dtls_session *session)
{
    struct sender *sender = &session->sender;
    session->is_established = true;
    session->last_activity = clock_now();
    handshake_log_success(&session->accepted, session->ssl, &session->evidence);
    tls_evidence_attach(session->ssl, NULL);
    const struct greeting *greeting = &session->accepted.listener->settings->greeting;
    if (!greeting->template)
        return true;
    size_t size = reply_render_greeting(sender->context, sender->entry, greeting, &sender->flow,
                                        session->ssl);
    struct tls_wire wire = sender_wire(sender, NULL, 0);
    return tls_session_write(session->ssl, &wire, sender->context->buffers->greeting, size,
                             TLS_SMALL_RECORD_SIZE);
}

/* TLS_NEEDS_INPUT while the session lives. */
static enum tls_result take_record(struct dtls_session *session, const char *record, size_t size)
{
    struct tls_wire wire = sender_wire(&session->sender, record, size);
    enum tls_result result = TLS_DONE;
    if (!session->is_established) {
        result = tls_session_handshake(session->ssl, &wire);
        if (result == TLS_FAILED)
            session->failure = tls_diagnose(session->ssl, &session->evidence);
        if (result == TLS_DONE && !establish(session))
            result = TLS_FAILED;
        session_schedule(session);
    }
    char *payload = session->sender.context->buffers->decrypted;
    while (result == TLS_DONE &&
           (result = dtls_read(session->ssl, &wire, payload, &size)) == TLS_DONE)
        result = answer(session, payload, size);
    if (wire.has_refused_renegotiation)
        handshake_log_renegotiation(session->sender.context->server, &session->accepted);
    return result;
}

/* False if the session has ended. */
static bool survives(struct dtls_session *session, enum tls_result result)
{
    if (result == TLS_NEEDS_INPUT)
        return true;
    if (result == TLS_FAILED && session->is_established)
        log_tls_failure(&session->accepted);
    session_end(session, result == TLS_CLOSED ? CLOSED_EOF : CLOSED_TLS_ERROR);
    return false;
}

static void take_records(struct dtls_session *session, const struct datagram *datagram)
{
    bool has_valid_record = false;
    for (size_t at = 0, size; (size = dtls_record_size(datagram->bytes + at, datagram->size - at));
         at += size) {
        const char *record = datagram->bytes + at;
        if (!dtls_is_plausible(session->ssl, record, size))
            continue;
        uint64_t received = session->received;
        if (!survives(session, take_record(session, record, size)))
            return;
        /* OpenSSL discards a replay or a forgery without a word. */
        has_valid_record |= !dtls_is_payload(record) || session->received > received;
    }
    if (!has_valid_record)
        drop(&session->sender, DROPPED_DTLS_INVALID);
}

/* The data that a DTLS cookie signs. */
struct applicant_bytes {
    struct session_key key;
    char client_random[DTLS_RANDOM_SIZE];
};

static_assert(sizeof(struct applicant_bytes) <= DTLS_CLIENT_SIZE_MAX, "a cookie signs them all");

/* Nothing is kept, and `earlier` goes on, until the client has shown that it owns its address. A
 * replay of the hello that began `earlier` has a cookie that is too old. */
static void take_hello(struct sender *sender, const struct datagram *datagram,
                       const struct applicant_bytes *applicant, struct dtls_session *earlier)
{
    const struct dtls_challenge challenge = { .secret = sender->context->cookie_secret,
                                              .client = applicant,
                                              .client_size = sizeof *applicant,
                                              .now = clock_now(),
                                              .issued_after = earlier ? earlier->opened_at : 0 };
    SSL *ssl = tls_session_accept(sender->entry->listener->dtls);
    if (!ssl) {
        drop(sender, DROPPED_SEND_FAILED);
        return;
    }
    struct tls_wire wire =
        sender_wire(sender, datagram->bytes, dtls_record_size(datagram->bytes, datagram->size));
    size_t hello_size = wire.received_size;
    enum tls_result result = dtls_check_cookie(ssl, &wire, &challenge);
    if (result != TLS_DONE) {
        SSL_free(ssl);
        /* Such a client takes the request for a cookie as a refusal, so no session will tell. */
        if (dtls_hello_needs_1_3(datagram->bytes, datagram->size)) {
            const struct address client = address_from_socket(&sender->flow.peer);
            handshake_log_dtls_1_3(sender->context->server, sender->entry->listener, &client);
        }
        if (result == TLS_FAILED)
            drop(sender, DROPPED_DTLS_INVALID);
        return;
    }
    if (earlier)
        session_end(earlier, CLOSED_RESET);
    struct dtls_session *session = session_open(sender, ssl, applicant->client_random);
    if (!session || !survives(session, take_record(session, NULL, 0)))
        return;
    /* The rest of a hello in fragments may be in the same datagram. */
    const struct datagram rest = { .bytes = datagram->bytes + hello_size,
                                   .size = datagram->size - hello_size };
    if (rest.size > 0)
        take_records(session, &rest);
}

void dtls_input(struct datagram_context *context, const struct listener_entry *entry,
                const struct datagram *datagram)
{
    struct sender sender = { .context = context, .entry = entry, .flow = datagram->flow };
    struct applicant_bytes applicant;
    session_key_set(&applicant.key, entry->socket, &datagram->flow);
    struct dtls_session *session = session_find(context, &applicant.key);
    const char *random = dtls_hello_random(datagram->bytes, datagram->size);
    bool is_retransmitted = random && session && !session->is_established &&
                            memcmp(random, session->client_random, DTLS_RANDOM_SIZE) == 0;
    if (random && !is_retransmitted) {
        memcpy(applicant.client_random, random, DTLS_RANDOM_SIZE);
        take_hello(&sender, datagram, &applicant, session);
    } else if (session) {
        take_records(session, datagram);
    } else {
        drop(&sender, DROPPED_DTLS_INVALID);
    }
}
