#include "echo/handshake.h"

#include "echo/closing.h"
#include "echo/opening.h"
#include "echo/tls.h"
#include "tls/error.h"
#include "tls/evidence.h"

#include <stdlib.h>

/* Lines in ten seconds: enough for someone who tries one device after another. */
enum { FAILURE_LOG_BURST = 10 };

/* The stage's state, from the client's first byte. A check that only connects costs nothing. */
struct attempt {
    struct tls_evidence evidence;
    bool has_succeeded;
    const char *failure;
};

static struct attempt *ensure_attempt(struct connection *connection)
{
    if (connection->stage_state)
        return connection->stage_state;
    struct attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt || !tls_start(connection)) {
        connection_fail(connection);
        free(attempt);
        return NULL;
    }
    tls_evidence_attach(tls_session_of(connection), &attempt->evidence);
    return connection->stage_state = attempt;
}

/* Peeks, so that text which follows the handshake stays in the socket for the next stage. */
static void shake_hands(struct connection *connection)
{
    size_t received = connection_read(connection, TURN_SIZE, MSG_PEEK);
    if (connection->peer_has_ended)
        closing_begin(connection, CLOSED_EOF);
    struct attempt *attempt = received > 0 ? ensure_attempt(connection) : NULL;
    if (!attempt)
        return;

    size_t taken;
    enum tls_result result = tls_shake_hands(connection, received, &taken);
    if (taken > 0)
        connection_read(connection, taken, MSG_TRUNC);
    attempt->has_succeeded = result == TLS_DONE;
    if (result == TLS_FAILED) {
        attempt->failure = tls_error_take();
        closing_begin(connection, CLOSED_TLS_ERROR);
    } else if (result == TLS_DONE) {
        opening_finish(connection);
    }
}

/* NULL where the client is not at fault. */
static const char *explain(const struct connection *connection, const struct attempt *attempt)
{
    if (attempt->failure)
        return attempt->failure;
    if (connection->reason == CLOSED_HANDSHAKE_TIMEOUT)
        return "the client stalled until handshake_timeout";
    if (connection->reason == CLOSED_EOF || connection->reason == CLOSED_RESET)
        return "the client hung up; it may not trust the server's certificate";
    return NULL;
}

static void report_failure(struct connection *connection, const struct attempt *attempt)
{
    const char *reason = explain(connection, attempt);
    if (!reason || connection->is_health_check)
        return;
    counter_add(&connection->counts->handshakes_failed, 1);
    char evidence[TLS_EVIDENCE_TEXT_SIZE];
    log_limited(&connection->worker->server->handshake_failures, FAILURE_LOG_BURST,
                "tls handshake failed listener=%s client=%s reason=%s%s",
                QUOTED(connection->accepted.listener->name),
                ADDRESS_TEXT(&connection->accepted.client), QUOTED(reason),
                tls_evidence_format(evidence, &attempt->evidence, tls_session_of(connection)));
}

/* Every end of a handshake comes through here, also a reset or a time-out. */
static void conclude(struct connection *connection)
{
    struct attempt *attempt = connection->stage_state;
    if (!attempt)
        return;
    if (attempt->has_succeeded)
        counter_add(&connection->counts->handshakes_succeeded, 1);
    else
        report_failure(connection, attempt);
    tls_evidence_attach(tls_session_of(connection), NULL);
    free(attempt);
}

static const struct stage handshake_stage = {
    .read = shake_hands,
    .expired = opening_expire,
    .leave = conclude,
};

void handshake_begin(struct connection *connection)
{
    connection_enter(connection, &handshake_stage, NULL);
}
