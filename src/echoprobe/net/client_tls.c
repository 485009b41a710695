#include "echoprobe/net/client_tls.h"

#include "echoprobe/net/pattern.h"
#include "lib/base/text.h"
#include "lib/tls/algorithms.h"
#include "lib/tls/error.h"
#include "lib/tls/files/authorities.h"
#include "lib/tls/psk.h"
#include "lib/tls/session.h"
#include "lib/tls/trust.h"

#include <openssl/ssl.h>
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
    if (options->dtls) {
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
    SSL_CTX *context = tls->context =
        SSL_CTX_new(options->dtls ? DTLS_client_method() : TLS_client_method());
    if (!context || !use_algorithms(context, options))
        return fail_tls(error, "cannot set up TLS");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_QUERY_MTU);
    SSL_CTX_set_read_ahead(context, 1);
    if (options->mode == MODE_STREAM && !options->udp)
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

static bool attach_datagram_socket(SSL *session, int fd, const struct address *peer)
{
    BIO *bio = BIO_new_dgram(fd, BIO_NOCLOSE);
    if (!bio)
        return false;
    union socket_address native;
    address_to_socket(peer, &native);
    (void)BIO_ctrl_set_connected(bio, &native);
    SSL_set_bio(session, bio, bio);
    return SSL_set_mtu(session, DTLS_HANDSHAKE_MTU);
}

SSL *client_tls_new_session(const struct client_tls *tls, int fd, const struct address *peer)
{
    const struct probe_options *options = tls->options;
    SSL *session = SSL_new(tls->context);
    if (session &&
        (options->dtls ? attach_datagram_socket(session, fd, peer) : SSL_set_fd(session, fd)) &&
        expect_name(session, options->sni ? options->sni : options->host) &&
        (!tls->psk || psk_offer(session, tls->psk))) {
        SSL_set_connect_state(session);
        return session;
    }
    SSL_free(session);
    return NULL;
}
