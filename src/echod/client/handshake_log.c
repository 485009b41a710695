#include "echod/client/handshake_log.h"

#include "echod/client/client.h"
#include "lib/proto/proxy_header.h"
#include "lib/tls/diagnosis.h"

#include <ctype.h>
#include <openssl/ssl.h>
#include <string.h>

#define HANDSHAKE_FAILURE "tls handshake failed"

/* Lines in ten seconds: enough for someone who tries one device after another. */
enum { FAILURE_LOG_BURST = 10 };

static void count(const struct client *client, enum handshake_result result)
{
    counter_add(&client_counters(client)->handshakes[result], 1);
}

void handshake_log_success(const struct client *client, SSL *session,
                           const struct tls_evidence *evidence)
{
    count(client, HANDSHAKE_SUCCEEDED);
    if (!log_enabled(LEVEL_DEBUG))
        return;
    struct tls_report report;
    client_log(client,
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

static bool has_refused_certificate(const struct tls_evidence *evidence)
{
    int alert = evidence->alert & 0xff;
    return evidence->alert_direction == ALERT_RECEIVED &&
           (alert == SSL_AD_BAD_CERTIFICATE || alert == SSL_AD_CERTIFICATE_EXPIRED ||
            alert == SSL_AD_CERTIFICATE_UNKNOWN);
}

/* What to change, where the failure's own text does not say. It may also put that text right. */
static const char *advise(const struct client *client, const struct tls_evidence *evidence,
                          const char **failure, bool is_cut_short, bool is_dtls)
{
    const struct tls_options *options = &client->listener->settings->tls;
    if (proxy_header_begins(evidence->first_bytes, evidence->first_size)) {
        *failure = "the client sent a PROXY header";
        return client->listener->settings->proxy_protocol
                   ? "this is a second one; have only the last proxy send it"
                   : "set proxy_protocol and proxy_trusted, or have the proxy send none";
    }
    const char *start = evidence->first_bytes;
    bool is_ssl_2_hello = !isascii(start[0]) && start[2] == SSL3_MT_CLIENT_HELLO;
    if (!is_dtls && *start != SSL3_RT_HANDSHAKE && *start != SSL3_RT_ALERT && !is_ssl_2_hello) {
        if (is_cut_short)
            *failure = "the client sent no handshake";
        return "if the client does not speak TLS, ssl = false serves TCP in clear text";
    }
    if (evidence->needs_raw_public_key && evidence->psk == PSK_NOT_NAMED) {
        *failure = "the client takes only raw public keys";
        return "have it take an X.509 certificate, or use ssl_psk_file";
    }
    if (has_refused_certificate(evidence))
        return "the client refused the server's certificate; check its clock, and that the "
               "certificate has the name that it dials";
    if (options->ssl_psk_file && options->ssl_client_auth == CLIENT_AUTH_REQUIRE &&
        evidence->psk == PSK_NOT_NAMED && strstr(*failure, "certificate"))
        return "the client named no pre-shared key; to admit it without one, set ssl_client_auth "
               "to none";
    return NULL;
}

static void warn(struct server *server, const struct client *client, const char *message,
                 struct fields fields)
{
    client_log(client, (struct log_record){ .level = LEVEL_WARNING,
                                            .message = message,
                                            .fields = fields,
                                            .limit = &server->handshake_failures });
}

static bool may_warn(struct server *server)
{
    return log_limit_allows(&server->handshake_failures, FAILURE_LOG_BURST);
}

void handshake_log_failure(struct server *server, const struct client *client, SSL *session,
                           const struct tls_evidence *evidence, const char *failure,
                           enum close_reason reason)
{
    bool is_cut_short = !failure;
    bool is_dtls = session && SSL_is_dtls(session);
    if (is_cut_short)
        failure = explain_ending(reason, is_dtls, evidence);
    if (!failure)
        return;
    count(client, HANDSHAKE_FAILED);
    if (!may_warn(server))
        return;
    const char *remedy = advise(client, evidence, &failure, is_cut_short, is_dtls);
    struct tls_report report;
    warn(server, client, HANDSHAKE_FAILURE,
         tls_report_failure(&report, failure, remedy, evidence, session));
}

void handshake_log_renegotiation(struct server *server, const struct client *client)
{
    if (may_warn(server))
        warn(server, client, "tls renegotiation refused",
             FIELDS(field_text("remedy", "have the client open a new connection instead")));
}

void handshake_log_dtls_1_3(struct server *server, const struct listener *listener,
                            const struct address *client)
{
    LOG_IF(may_warn(server), LEVEL_WARNING, &server->handshake_failures, HANDSHAKE_FAILURE,
           field_text("listener", listener->name), field_address("client", client),
           field_text("reason", "the client offers only DTLS 1.3"),
           field_text("remedy", "have it offer DTLS 1.2 too"));
}
