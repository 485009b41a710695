#include "listener/handshake_log.h"

#include "listener/connection_log.h"
#include "tls/report.h"

/* Lines in ten seconds: enough for someone who tries one device after another. */
enum { FAILURE_LOG_BURST = 10 };

static void count(const struct accepted_socket *accepted, enum handshake_result result)
{
    struct worker_counters *counters = accepted->listener->counters->by_worker[accepted->worker];
    counter_add(&counters->handshakes[result], 1);
}

void handshake_log_success(const struct accepted_socket *accepted, SSL *session,
                           const struct tls_evidence *evidence)
{
    count(accepted, HANDSHAKE_SUCCEEDED);
    if (!log_enabled(LEVEL_DEBUG))
        return;
    struct tls_report report;
    log_connection(accepted,
                   (struct log_record){ .level = LEVEL_DEBUG,
                                        .message = "tls established",
                                        .fields = tls_report_success(&report, evidence, session) });
}

/* NULL where the client is not at fault. */
static const char *explain_ending(enum close_reason reason, bool is_dtls,
                                  const struct tls_evidence *evidence)
{
    bool has_left = reason == CLOSED_EOF || reason == CLOSED_RESET;
    if (!has_left && reason != CLOSED_HANDSHAKE_TIMEOUT)
        return NULL;
    /* DTLS ignores a record that it cannot decrypt, so no alert says so. */
    if (is_dtls && evidence->psk == PSK_KNOWN)
        return "probably a wrong pre-shared key; the client named it, and never finished";
    if (!has_left)
        return "the client stalled until handshake_timeout";
    return is_dtls ? "the client began again"
                   : "the client hung up; it may not trust the server's certificate";
}

void handshake_log_failure(struct server *server, const struct accepted_socket *accepted,
                           SSL *session, const struct tls_evidence *evidence, const char *failure,
                           enum close_reason reason)
{
    if (!failure)
        failure = explain_ending(reason, accepted->fd < 0, evidence);
    if (!failure)
        return;
    count(accepted, HANDSHAKE_FAILED);
    if (!log_limit_allows(&server->handshake_failures, FAILURE_LOG_BURST))
        return;
    struct tls_report report;
    const struct fields fields = tls_report_failure(&report, failure, evidence, session);
    log_connection(accepted, (struct log_record){ .level = LEVEL_WARNING,
                                                  .message = "tls handshake failed",
                                                  .fields = fields,
                                                  .limit = &server->handshake_failures });
}
