/* The opening step of the TLS handshake. */
#include "echod/client/handshake_log.h"
#include "echod/stream/steps/step.h"
#include "echod/stream/transport.h"
#include "lib/tls/diagnosis.h"

#include <stdlib.h>

/* The step's state. It is made at the client's first byte, so a bare TCP check costs nothing. */
struct attempt {
    struct tls_evidence evidence;
    bool has_succeeded;
    const char *failure;
};

static bool handshake_applies(const struct listener_settings *settings)
{
    return settings->ssl;
}

static struct attempt *begin_attempt(struct connection *connection)
{
    if (!transport_tls_start(connection))
        return NULL;
    struct attempt *attempt = connection->step_state = calloc(1, sizeof *attempt);
    if (attempt)
        tls_evidence_attach(transport_tls_session(connection), &attempt->evidence);
    else
        connection_fail(connection);
    return attempt;
}

static struct step_result handshake_on_input(struct connection *connection, const char *bytes,
                                             size_t size)
{
    if (size == 0)
        return (struct step_result){ STEP_MORE, 0 };
    struct attempt *attempt =
        connection->step_state ? connection->step_state : begin_attempt(connection);
    if (!attempt)
        return (struct step_result){ STEP_FAILED, 0 };

    tls_evidence_note_input(&attempt->evidence, bytes, size);
    size_t used;
    enum tls_result result = transport_tls_handshake(connection, bytes, size, &used);
    attempt->has_succeeded = result == TLS_DONE;
    if (result != TLS_FAILED)
        return (struct step_result){ attempt->has_succeeded ? STEP_DONE : STEP_MORE, used };
    attempt->failure = tls_diagnose(transport_tls_session(connection), &attempt->evidence);
    connection_end(connection, CLOSED_TLS_ERROR);
    return (struct step_result){ STEP_FAILED, used };
}

static void handshake_on_leave(struct connection *connection)
{
    const struct attempt *attempt = connection->step_state;
    /* A client of chargen or daytime, or one that waits for the greeting, sends nothing. */
    if (!attempt && connection->reason == CLOSED_HANDSHAKE_TIMEOUT &&
        !connection->is_health_check &&
        text_equal(connection_settings(connection)->implied_key, "ssl"))
        handshake_log_failure(connection->context->server, &connection->client, NULL,
                              &(struct tls_evidence){ 0 }, NULL, connection->reason);
    if (!attempt)
        return;
    SSL *session = transport_tls_session(connection);
    if (attempt->has_succeeded)
        handshake_log_success(&connection->client, session, &attempt->evidence);
    else if (!connection->is_health_check)
        handshake_log_failure(connection->context->server, &connection->client, session,
                              &attempt->evidence, attempt->failure, connection->reason);
    tls_evidence_attach(session, NULL);
}

const struct step handshake_step = {
    .applies = handshake_applies,
    .on_input = handshake_on_input,
    .on_leave = handshake_on_leave,
    .is_costly = true,
};
