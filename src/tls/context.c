#include "tls/context.h"

#include "tls/error.h"
#include "tls/evidence.h"
#include "tls/files.h"
#include "tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

/* Forward secrecy and no CBC. AES-128 comes first, since it is the fastest. */
#define DEFAULT_CIPHERS "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20"
#define DEFAULT_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

/* The versions before 1.2 have none of the default ciphers; @SECLEVEL=0 asks for weak ones. */
static const char *base_ciphers(const struct tls_options *options)
{
    bool wants_weak = options->ssl_min_version < TLS_1_2 ||
                      (options->ssl_ciphers && strstr(options->ssl_ciphers, "@SECLEVEL=0"));
    return wants_weak ? "DEFAULT" : DEFAULT_CIPHERS;
}

static bool open_context(struct tls_builder *builder)
{
    static const unsigned char application[] = "echod";
    const struct tls_options *options = builder->options;
    SSL_CTX *context = builder->context = SSL_CTX_new(TLS_server_method());
    if (!context || !SSL_CTX_set_ciphersuites(context, DEFAULT_SUITES) ||
        !SSL_CTX_set_cipher_list(context, base_ciphers(options))) {
        builder->error->out_of_resources = true;
        return fail_tls(builder->error, "cannot set up TLS");
    }
    SSL_CTX_set_min_proto_version(context, TLS1_VERSION + options->ssl_min_version);
    SSL_CTX_set_max_proto_version(context, TLS1_VERSION + options->ssl_max_version);
    /* The old versions sign with SHA-1, which every higher level forbids. */
    if (options->ssl_min_version < TLS_1_2)
        SSL_CTX_set_security_level(context, 0);
    /* A client that lists ChaCha20 first probably has no AES in hardware. */
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    /* An idle connection keeps no record buffers; the clients' CA is no part of our chain. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    /* Without it, a session that had a client certificate cannot resume. */
    SSL_CTX_set_session_id_context(context, application, sizeof application);
    return true;
}

/* Before the certificates, since @SECLEVEL decides which keys may load. */
static bool use_ciphers(struct tls_builder *builder)
{
    const char *ciphers = builder->options->ssl_ciphers;
    const char *suites = builder->options->ssl_ciphersuites;
    if (ciphers) {
        /* A list such as "@STRENGTH" names no cipher itself. */
        char adjusted[2 * ERROR_LINE_SIZE + sizeof DEFAULT_CIPHERS ":"];
        snprintf(adjusted, sizeof adjusted, "%s:%s", base_ciphers(builder->options), ciphers);
        builder->culprit = "ssl_ciphers";
        if (!SSL_CTX_set_cipher_list(builder->context, *ciphers == '@' ? adjusted : ciphers))
            return fail_tls(builder->error,
                            "ssl_ciphers \"%.200s\" names no cipher of TLS 1.2 or older; see "
                            "openssl ciphers, or use ssl_ciphersuites for TLS 1.3",
                            ciphers);
        SSL_CTX_set_dh_auto(builder->context, 1);
    }
    builder->culprit = "ssl_ciphersuites";
    return !suites || SSL_CTX_set_ciphersuites(builder->context, suites) ||
           fail_tls(builder->error,
                    "ssl_ciphersuites \"%.200s\" names no suite of TLS 1.3; see openssl ciphers "
                    "-s -tls1_3",
                    suites);
}

static int authentication_by(const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS"))
        return NID_auth_rsa;
    return EVP_PKEY_is_a(key, "DSA") ? NID_auth_dss : NID_auth_ecdsa;
}

static bool can_serve(const SSL_CIPHER *cipher, const EVP_PKEY *key,
                      const struct tls_options *options)
{
    int exchange = SSL_CIPHER_get_kx_nid(cipher);
    if (exchange != NID_kx_rsa && exchange != NID_kx_dhe && exchange != NID_kx_ecdhe)
        return false;
    if (options->ssl_max_version < TLS_1_2 &&
        strcmp(SSL_CIPHER_get_version(cipher), "TLSv1.2") == 0)
        return false;
    int needed = SSL_CIPHER_get_auth_nid(cipher);
    return needed == NID_auth_null || needed == authentication_by(key);
}

static bool check_keys_serve_ciphers(struct tls_builder *builder)
{
    SSL_CTX *context = builder->context;
    const struct tls_options *options = builder->options;
    if (options->ssl_min_version == TLS_1_3)
        return true;
    STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    for (long which = SSL_CERT_SET_FIRST; SSL_CTX_set_current_cert(context, which);
         which = SSL_CERT_SET_NEXT)
        for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++)
            if (can_serve(sk_SSL_CIPHER_value(ciphers, i), SSL_CTX_get0_privatekey(context),
                          options))
                return true;
    builder->culprit = options->ssl_ciphers ? "ssl_ciphers" : "ssl_certificate";
    return fail(builder->error,
                "ssl_ciphers (%.200s) has no cipher%s that the key of ssl_certificate (%s) can "
                "serve; change one of them",
                options->ssl_ciphers ? options->ssl_ciphers : "not set",
                options->ssl_max_version < TLS_1_2 ? " within ssl_max_version" : "",
                options->ssl_certificate ? EVP_PKEY_get0_type_name(SSL_CTX_get0_privatekey(context))
                                         : "self-signed EC and RSA");
}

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

static void set_callbacks(const struct tls_builder *builder)
{
    static const int verify_modes[] = {
        [CLIENT_AUTH_NONE] = SSL_VERIFY_NONE,
        [CLIENT_AUTH_OPTIONAL] = SSL_VERIFY_PEER,
        [CLIENT_AUTH_REQUIRE] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
        [CLIENT_AUTH_ANY] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
    };
    const struct tls_options *options = builder->options;
    tls_evidence_install(builder->context, verify_modes[options->ssl_client_auth],
                         options->ssl_client_auth == CLIENT_AUTH_ANY);
    if (options->ssl_alpn.count > 0)
        SSL_CTX_set_alpn_select_cb(builder->context, choose_alpn, (void *)&options->ssl_alpn);
}

SSL_CTX *tls_context_new(const struct tls_options *options, struct self_signed *self_signed,
                         const char **culprit, struct error *error)
{
    struct tls_builder builder = { .options = options, .culprit = "ssl", .error = error };
    ERR_clear_error();
    if ((tls_sessions_prepare() || fail_memory(error)) && open_context(&builder) &&
        use_ciphers(&builder) && tls_use_identity(&builder, self_signed) &&
        check_keys_serve_ciphers(&builder) && tls_use_client_ca(&builder)) {
        set_callbacks(&builder);
        return builder.context;
    }
    *culprit = builder.culprit;
    SSL_CTX_free(builder.context);
    return NULL;
}

time_t tls_context_expiry(const SSL_CTX *context)
{
    struct tm end;
    return ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(context)), &end)
               ? timegm(&end)
               : 0;
}
