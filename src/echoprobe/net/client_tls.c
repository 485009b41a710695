#include "echoprobe/net/client_tls.h"

#include "echoprobe/net/pattern.h"
#include "lib/base/text.h"
#include "lib/tls/algorithms.h"
#include "lib/tls/dtls.h"
#include "lib/tls/error.h"
#include "lib/tls/facts.h"
#include "lib/tls/files/authorities.h"
#include "lib/tls/psk.h"
#include "lib/tls/session.h"
#include "lib/tls/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>

static bool use_authorities(SSL_CTX *context, const char *path, struct error *error)
{
    struct bundle bundle = { 0 };
    struct error cause = { 0 };
    bool is_used = bundle_read_authorities(&bundle, "--ca", path, true, &cause) &&
                   bundle_has_certificate(&bundle, "--ca", path, &cause) &&
                   (trust_bundle(context, &bundle) || fail_memory(&cause));
    bundle_clear(&bundle);
    return is_used || fail_at(error, "a file is not usable", &cause);
}

static bool use_identity(SSL_CTX *context, struct bundle *bundle,
                         const struct probe_options *options, struct error *error)
{
    if (!bundle_read(bundle, "--cert", options->cert,
                     ITEM_CERTIFICATE | (options->key ? 0 : ITEM_KEY), error) ||
        !bundle_has_certificate(bundle, "--cert", options->cert, error) ||
        (options->key && !bundle_read(bundle, "--key", options->key, ITEM_KEY, error)))
        return false;
    X509 *leaf = bundle->key ? bundle_take_leaf(bundle) : NULL;
    if (!leaf)
        return fail(error, "%s does not hold the key of --cert; name it with --key",
                    options->key ? options->key : options->cert);
    bool is_used = SSL_CTX_use_cert_and_key(context, leaf, bundle->key, bundle->certificates, 1);
    X509_free(leaf);
    return is_used || fail_tls(error, "--cert %s is not usable", options->cert);
}

static bool use_certificate(SSL_CTX *context, const struct probe_options *options,
                            struct error *error)
{
    struct bundle bundle = { 0 };
    bool is_used = use_identity(context, &bundle, options, error);
    bundle_clear(&bundle);
    return is_used;
}

static bool use_first_key(struct client_tls *tls, struct error *error)
{
    tls->keys = psk_table_read("--psk-file", tls->options->psk_file, error);
    for (size_t i = 0; tls->keys && i < tls->keys->count; i++)
        if (!tls->psk || tls->keys->keys[i].line < tls->psk->line)
            tls->psk = &tls->keys->keys[i];
    return tls->keys;
}

/* On the wire each name has its length before it, in the place of the comma. */
static bool use_alpn(SSL_CTX *context, const char *names, struct error *error)
{
    char copy[ERROR_LINE_SIZE];
    unsigned char list[sizeof copy + 1];
    unsigned char *end = list;
    bool is_good = (size_t)snprintf(copy, sizeof copy, "%s", names) < sizeof copy;
    for (char *rest = copy, *name; is_good && (name = strsep(&rest, ","));) {
        name = text_trim(name);
        size_t length = strlen(name);
        is_good = length >= 1 && length <= UINT8_MAX;
        *end++ = (unsigned char)length;
        end = mempcpy(end, name, length);
    }
    return (is_good && SSL_CTX_set_alpn_protos(context, list, (unsigned)(end - list)) == 0) ||
           fail(error, "--alpn is \"%.80s\"; give names of 1 to 255 bytes, with commas between",
                names);
}

/* It offers what echod may be set to demand, the CCM ciphers of small devices too. */
static bool use_algorithms(SSL_CTX *context, const struct probe_options *options)
{
    algorithms_allow_ccm8(context);
    if (options->transport == TRANSPORT_DTLS) {
        SSL_CTX_set_min_proto_version(context, DTLS1_2_VERSION);
    } else if (options->tls_version != UNSET) {
        SSL_CTX_set_min_proto_version(context, TLS1_VERSION + options->tls_version);
        SSL_CTX_set_max_proto_version(context, TLS1_VERSION + options->tls_version);
        if (options->tls_version < TLS_1_2)
            SSL_CTX_set_security_level(context, 0);
    }
    return SSL_CTX_set_ciphersuites(context, TLS_ALL_SUITES) &&
           SSL_CTX_set_cipher_list(context, options->psk_file ? "PSK:!eNULL:!kRSAPSK"
                                                              : "ALL:!aNULL:!PSK:!SRP");
}

bool client_tls_open(struct client_tls *tls, const struct probe_options *options,
                     struct error *error)
{
    tls->options = options;
    SSL_CTX *context = tls->context = SSL_CTX_new(
        options->transport == TRANSPORT_DTLS ? DTLS_client_method() : TLS_client_method());
    if (!context || !use_algorithms(context, options))
        return fail_tls(error, "cannot set up TLS");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_QUERY_MTU);
    if (options->insecure)
        SSL_CTX_set_options(context, SSL_OP_LEGACY_SERVER_CONNECT);
    if (uses_datagrams(options))
        dtls_configure(context);
    SSL_CTX_set_read_ahead(context, 1);
    if (options->mode == MODE_STREAM && !uses_datagrams(options))
        SSL_CTX_set_default_read_buffer_len(context, PATTERN_SPAN);
    SSL_CTX_set_verify(context, options->insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    if (!options->ca && !options->insecure && !options->psk_file)
        SSL_CTX_set_default_verify_paths(context);
    return (!options->ca || use_authorities(context, options->ca, error)) &&
           (!options->cert || use_certificate(context, options, error)) &&
           (!options->psk_file || use_first_key(tls, error)) &&
           (!options->alpn || use_alpn(context, options->alpn, error));
}

void client_tls_clear(struct client_tls *tls)
{
    SSL_CTX_free(tls->context);
    psk_table_free(tls->keys);
}

/* SNI may carry neither an address nor the dot that ends a full name. */
static bool expect_name(SSL *session, const char *given)
{
    struct address address;
    if (address_parse(&address, given)) {
        address.scope = 0;
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), IP_TEXT(&address));
    }
    char name[HOST_SIZE];
    size_t length = strlen(given);
    snprintf(name, sizeof name, "%.*s", (int)length - (length > 1 && given[length - 1] == '.'),
             given);
    return X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), name, 0) &&
           SSL_set_tlsext_host_name(session, name);
}

static const char *name_of(const struct probe_options *options)
{
    return options->sni ? options->sni : options->host;
}

SSL *client_tls_new_session(const struct client_tls *tls)
{
    SSL *session = SSL_new(tls->context);
    if (session && expect_name(session, name_of(tls->options)) &&
        (!tls->psk || psk_offer(session, tls->psk))) {
        SSL_set_connect_state(session);
        return session;
    }
    SSL_free(session);
    return NULL;
}

/* What a handshake that failed for this reason means, or NULL. */
static const char *interpret(const struct probe_options *options, int reason)
{
    switch (reason) {
#ifdef SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED /* OpenSSL 3.0.2 of Ubuntu 22.04 lacks it. */
    case SSL_R_LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED:
#endif
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
        return options->tls_version == UNSET
                   ? "for an old server, add --tls-version 1.0 or --tls-version 1.1"
                   : "try another --tls-version";
    case SSL_R_UNEXPECTED_MESSAGE:
        return "the server may not speak TLS on this port";
    case SSL_R_UNSAFE_LEGACY_RENEGOTIATION_DISABLED:
        return "the server lacks secure renegotiation (RFC 5746), which only --insecure accepts";
    /* Ubuntu's OpenSSL 3.0 has no name for this reason. */
    case SSL_AD_REASON_OFFSET + TLS1_AD_UNKNOWN_PSK_IDENTITY:
        return options->psk_file ? "the server does not know the identity in --psk-file" : NULL;
    case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
    case SSL_R_SSLV3_ALERT_BAD_RECORD_MAC:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
        return options->psk_file ? "the pre-shared key in --psk-file is probably wrong" : NULL;
    default:
        return NULL;
    }
}

/* OpenSSL stops at an untrusted certificate, before it has looked at the name. */
static void describe_certificate(const SSL *session, struct problem *problem)
{
    X509 *leaf = sk_X509_value(SSL_get_peer_cert_chain(session), 0);
    if (!leaf)
        return;
    char subject[120];
    char issuer[sizeof subject];
    tls_format_name(subject, sizeof subject, X509_get_subject_name(leaf));
    tls_format_name(issuer, sizeof issuer, X509_get_issuer_name(leaf));
    problem_append(problem, "; its subject is \"%s\", and its issuer \"%s\"", subject, issuer);
    const char *name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
    if (name && X509_check_host(leaf, name, 0, 0, NULL) != 1)
        problem_append(problem, "; it is not for %.80s, as when a gateway has no route for a name",
                       name);
}

void client_tls_explain(const struct client_tls *tls, const SSL *session, const char *server,
                        struct problem *problem)
{
    const struct probe_options *options = tls->options;
    long verdict = options->insecure ? X509_V_OK : SSL_get_verify_result(session);
    const char *meaning = interpret(options, ERR_GET_REASON(ERR_peek_error()));
    if (options->psk_file && (verdict != X509_V_OK || SSL_get0_peer_certificate(session))) {
        problem_set(problem, PROBLEM_HANDSHAKE, "%s did not take the key of --psk-file", server);
    } else if (verdict != X509_V_OK) {
        problem_set(problem, PROBLEM_HANDSHAKE, "the certificate of %s does not verify: %s", server,
                    X509_verify_cert_error_string(verdict));
        describe_certificate(session, problem);
        problem_append(problem, "; see --ca, --sni and --insecure");
    } else {
        problem_set(problem, PROBLEM_HANDSHAKE, "TLS handshake with %s failed: %s%s%s", server,
                    tls_error_take(), meaning ? "; " : "", meaning ? meaning : "");
    }
    ERR_clear_error();
}
