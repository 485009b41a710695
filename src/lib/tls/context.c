#include "lib/tls/context.h"

#include "lib/tls/algorithms.h"
#include "lib/tls/client_auth.h"
#include "lib/tls/dtls.h"
#include "lib/tls/error.h"
#include "lib/tls/evidence.h"
#include "lib/tls/files/chain.h"
#include "lib/tls/issuing/keyring.h"
#include "lib/tls/key_log.h"
#include "lib/tls/psk.h"
#include "lib/tls/trial.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/param.h>

/* Only clients without tickets use the cache. With a certificate, each leaves 5 KiB in it. */
enum { CACHED_SESSIONS_MAX = 1024 };

/* In the server's order of preference. With none in common, RFC 7301 asks for an alert. */
static int choose_alpn(SSL *session, const unsigned char **chosen, unsigned char *chosen_size,
                       const unsigned char *offers, unsigned size, void *context)
{
    const struct text_list *served = context;
    for (size_t i = 0; i < served->count; i++) {
        size_t length = strlen(served->items[i]);
        for (unsigned at = 0; at + length < size; at += offers[at] + 1U) {
            if (offers[at] == length && memcmp(offers + at + 1, served->items[i], length) == 0) {
                *chosen = offers + at + 1;
                *chosen_size = offers[at];
                return SSL_TLSEXT_ERR_OK;
            }
        }
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int on_client_hello(SSL *session, int *alert, void *unused)
{
    tls_evidence_note_hello(session);
    if (psk_check_hello(session))
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_UNKNOWN_PSK_IDENTITY;
    return SSL_CLIENT_HELLO_ERROR;
}

/* A TLS 1.2 session that resumes remembers only a name that was accepted. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's.
static int accept_any_name(SSL *session, int *alert, void *unused)
{
    return SSL_TLSEXT_ERR_OK;
}

static bool open_context(struct tls_builder *builder)
{
    static const unsigned char application[] = "echod";
    if (!tls_sessions_prepare())
        return fail_memory(builder->error);
    SSL_CTX *context = builder->context =
        SSL_CTX_new(builder->is_dtls ? DTLS_server_method() : TLS_server_method());
    if (!context) {
        builder->error->out_of_resources = true;
        return fail_tls(builder->error, "cannot set up TLS");
    }
    if (builder->is_dtls)
        dtls_configure(context);
    else /* An idle connection keeps no record buffers. */
        SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* The server's chain must not be built from the authorities of ssl_client_ca. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    /* Without it, a session that had a client certificate cannot resume. */
    SSL_CTX_set_session_id_context(context, application, sizeof application);
    SSL_CTX_sess_set_cache_size(context, CACHED_SESSIONS_MAX);
    /* One ticket is enough to resume. OpenSSL's default of two slows every handshake. */
    SSL_CTX_set_num_tickets(context, 1);
    tls_evidence_prepare(context);
    tls_session_watch_renegotiation(context);
    SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
    SSL_CTX_set_tlsext_servername_callback(context, accept_any_name);
    if (builder->options->ssl_alpn.count > 0)
        SSL_CTX_set_alpn_select_cb(context, choose_alpn, (void *)&builder->options->ssl_alpn);
    return true;
}

static bool use_identity(struct tls_builder *builder)
{
    builder->culprit = "ssl";
    return builder->options->ssl_certificate ? chain_use_files(builder) : keyring_use(builder);
}

/* The key log comes after the trial, whose secrets are of use to nobody. */
static bool (*const steps[])(struct tls_builder *) = {
    open_context, algorithms_use, psk_use, use_identity, client_auth_use, trial_run, key_log_use,
};

SSL_CTX *tls_context_new(struct tls_builder *builder)
{
    builder->culprit = "ssl";
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        ERR_clear_error();
        if (!steps[i](builder)) {
            SSL_CTX_free(builder->context);
            return NULL;
        }
    }
    return builder->context;
}

static time_t end_of(const X509 *certificate)
{
    struct tm end;
    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) ? timegm(&end) : 0;
}

time_t tls_context_expiry(SSL_CTX *context)
{
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(context, &chain);
    time_t earliest = end_of(SSL_CTX_get0_certificate(context));
    for (int i = 0; i < sk_X509_num(chain); i++)
        earliest = MIN(earliest, end_of(sk_X509_value(chain, i)));
    return earliest;
}

void tls_context_forget_sessions(SSL_CTX *context)
{
#if OPENSSL_VERSION_PREREQ(3, 4)
    if (context)
        SSL_CTX_flush_sessions_ex(context, 0);
#else
    if (context)
        SSL_CTX_flush_sessions(context, 0);
#endif
}
