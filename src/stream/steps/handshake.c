/* The opening step of the TLS handshake, and the log line that explains a failed one. */
#include "stream/connection_log.h"
#include "stream/steps/step.h"
#include "stream/transport_tls.h"
#include "tls/error.h"
#include "tls/evidence.h"

#include <stdlib.h>

/* Lines in ten seconds: enough for someone who tries one device after another. */
enum { FAILURE_LOG_BURST = 10 };

/* The step's state. It is made at the client's first byte, so a bare TCP check costs nothing. */
struct attempt {
    struct tls_evidence evidence;
    bool has_succeeded;
    const char *failure; /* OpenSSL's reason */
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

    size_t used;
    enum tls_result result = transport_tls_handshake(connection, bytes, size, &used);
    attempt->has_succeeded = result == TLS_DONE;
    if (result != TLS_FAILED)
        return (struct step_result){ attempt->has_succeeded ? STEP_DONE : STEP_MORE, used };
    attempt->failure = tls_error_take();
    connection_end(connection, CLOSED_TLS_ERROR);
    return (struct step_result){ STEP_FAILED, used };
}

/* NULL where the client is not at fault. */
static const char *explain_failure(const struct connection *connection,
                                   const struct attempt *attempt)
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
    const char *reason = explain_failure(connection, attempt);
    if (!reason || connection->is_health_check)
        return;
    counter_add(&connection->counters->handshakes[HANDSHAKE_FAILED], 1);
    struct log_limit *limit = &connection->context->server->handshake_failures;
    if (!log_limit_allows(limit, FAILURE_LOG_BURST))
        return;
    struct tls_evidence_report report;
    const struct fields evidence = tls_evidence_describe(&report, reason, &attempt->evidence,
                                                         transport_tls_session(connection));
    log_connection(&connection->accepted, (struct log_record){ .level = LEVEL_WARNING,
                                                               .message = "tls handshake failed",
                                                               .fields = evidence,
                                                               .limit = limit });
}

static void handshake_on_leave(struct connection *connection)
{
    const struct attempt *attempt = connection->step_state;
    if (!attempt)
        return;
    if (attempt->has_succeeded)
        counter_add(&connection->counters->handshakes[HANDSHAKE_SUCCEEDED], 1);
    else
        report_failure(connection, attempt);
    tls_evidence_attach(transport_tls_session(connection), NULL);
}

const struct step handshake_step = {
    .applies = handshake_applies,
    .on_input = handshake_on_input,
    .on_leave = handshake_on_leave,
    .is_costly = true,
};
