#include "lib/tls/files/chain.h"

#include "lib/base/log.h"
#include "lib/tls/error.h"
#include "lib/tls/facts.h"
#include "lib/tls/files/bundle.h"
#include "lib/tls/files/file.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static bool read_files(struct tls_builder *builder, struct bundle *bundle)
{
    const struct tls_options *options = builder->options;
    const char *path = options->ssl_certificate;
    builder->culprit = "ssl_certificate";
    if (!bundle_read(bundle, builder->culprit, path,
                     ITEM_CERTIFICATE | (options->ssl_key ? 0 : ITEM_KEY), builder->error) ||
        !bundle_has_certificate(bundle, builder->culprit, path, builder->error))
        return false;
    if (options->ssl_key) {
        builder->culprit = "ssl_key";
        path = options->ssl_key;
        if (!bundle_read(bundle, builder->culprit, path, ITEM_KEY, builder->error))
            return false;
    }
    if (!bundle_has_key(bundle, builder->culprit, path, builder->error))
        return false;
    if (!builder->is_quiet)
        tls_file_warn_if_public(builder->culprit, path);
    return true;
}

/* Takes the certificate's issuer from the bundle, or else its first one. NULL: it is empty. */
static X509 *take_next(struct bundle *bundle, X509 *certificate)
{
    for (int i = 0; i < sk_X509_num(bundle->certificates); i++)
        if (X509_check_issued(sk_X509_value(bundle->certificates, i), certificate) == X509_V_OK)
            return sk_X509_delete(bundle->certificates, i);
    return sk_X509_shift(bundle->certificates);
}

static bool refuse(struct tls_builder *builder, const X509 *certificate)
{
    const char *path = builder->options->ssl_certificate;
    char subject[TLS_NAME_SIZE];
    tls_format_name(subject, sizeof subject, X509_get_subject_name(certificate));
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason == SSL_R_EE_KEY_TOO_SMALL || reason == SSL_R_CA_KEY_TOO_SMALL)
        return fail_tls(builder->error,
                        "ssl_certificate %s has a key of only %d bits for \"%s\"; use RSA of 2048 "
                        "bits or P-256, or else add @SECLEVEL=0 to ssl_ciphers",
                        path, EVP_PKEY_get_bits(X509_get0_pubkey(certificate)), subject);
    if (reason == SSL_R_CA_MD_TOO_WEAK)
        return fail_tls(builder->error,
                        "ssl_certificate %s has a weak signature, %s, on \"%s\"; have it signed "
                        "with SHA-256, or else add @SECLEVEL=0 to ssl_ciphers",
                        path, OBJ_nid2sn(X509_get_signature_nid(certificate)), subject);
    return fail_tls(builder->error,
                    "ssl_certificate %s has \"%s\", which TLS cannot use; give a certificate for "
                    "an RSA or EC key",
                    path, subject);
}

static void warn(const char *path, const X509 *certificate, const char *message, const char *cause)
{
    char subject[TLS_NAME_SIZE];
    tls_format_name(subject, sizeof subject, X509_get_subject_name(certificate));
    log_warning(message, field_text("file", path), field_text("subject", subject),
                field_text("cause", cause));
}

static const char will_refuse[] = "clients will refuse the certificate";

static int warn_and_go_on(int is_good, X509_STORE_CTX *store)
{
    int problem = X509_STORE_CTX_get_error(store);
    bool has_expired = problem == X509_V_ERR_CERT_HAS_EXPIRED;
    if (!is_good)
        warn(X509_STORE_CTX_get_app_data(store), X509_STORE_CTX_get_current_cert(store),
             has_expired ? "certificate has expired" : will_refuse,
             has_expired ? NULL : X509_verify_cert_error_string(problem));
    return 1;
}

/* The last certificate that the leaf leads to. If it leads to none of the others, an intermediate
 * is wrong or missing, and the last of all makes the verification say so. */
static X509 *find_anchor(X509 *leaf, const STACK_OF(X509) * chain)
{
    X509 *anchor = leaf;
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (X509_NAME_cmp(X509_get_issuer_name(anchor),
                          X509_get_subject_name(sk_X509_value(chain, i))) == 0)
            anchor = sk_X509_value(chain, i);
    bool is_stranded = anchor == leaf && sk_X509_num(chain) > 0 && X509_self_signed(leaf, 0) != 1;
    return is_stranded ? sk_X509_value(chain, sk_X509_num(chain) - 1) : anchor;
}

/* Verifies the chain as a client would that trusts its last certificate. */
static bool warn_of_chain(const struct tls_builder *builder)
{
    enum { USUAL_SECURITY_LEVEL = 2, USUAL_SECURITY_BITS = 112 };
    const char *path = builder->options->ssl_certificate;
    X509 *leaf = SSL_CTX_get0_certificate(builder->context);
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(builder->context, &chain);
    if (X509_get_ext_by_NID(leaf, NID_subject_alt_name, -1) < 0)
        warn(path, leaf, will_refuse, "it has no subjectAltName, which Go and browsers demand");

    /* A client would check this signature too, against a root that echod does not have. */
    X509 *anchor = find_anchor(leaf, chain);
    int bits;
    if (X509_self_signed(anchor, 0) != 1 &&
        X509_get_signature_info(anchor, NULL, NULL, &bits, NULL) && bits < USUAL_SECURITY_BITS)
        warn(path, anchor, will_refuse, "its signature is weak; have it signed with SHA-256");

    X509_STORE *anchors = X509_STORE_new();
    X509_STORE_CTX *store = X509_STORE_CTX_new();
    bool has_memory = anchors && store && X509_STORE_add_cert(anchors, anchor) &&
                      X509_STORE_CTX_init(store, anchors, leaf, chain) &&
                      X509_STORE_CTX_set_default(store, "ssl_server") &&
                      X509_STORE_CTX_set_app_data(store, (void *)path);
    if (has_memory) {
        X509_STORE_CTX_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
        X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(store), USUAL_SECURITY_LEVEL);
        X509_STORE_CTX_set_verify_cb(store, warn_and_go_on);
        X509_verify_cert(store);
    }
    X509_STORE_CTX_free(store);
    X509_STORE_free(anchors);
    return has_memory || fail_memory(builder->error);
}

/* Some devices read a chain only in order, each certificate before its issuer. */
static bool use_chain(struct tls_builder *builder, X509 *leaf, struct bundle *bundle)
{
    builder->culprit = "ssl_certificate";
    if (!SSL_CTX_use_certificate(builder->context, leaf) ||
        !SSL_CTX_use_PrivateKey(builder->context, bundle->key))
        return refuse(builder, leaf);
    for (X509 *each = leaf; (each = take_next(bundle, each));) {
        if (!SSL_CTX_add0_chain_cert(builder->context, each)) {
            refuse(builder, each);
            X509_free(each);
            return false;
        }
    }
    return builder->is_quiet || warn_of_chain(builder);
}

static bool use_bundle(struct tls_builder *builder, struct bundle *bundle)
{
    const struct tls_options *options = builder->options;
    X509 *leaf = bundle_take_leaf(bundle);
    if (!leaf)
        return fail(builder->error,
                    "%s %s does not match ssl_certificate %s; give that certificate's own key",
                    builder->culprit,
                    options->ssl_key ? options->ssl_key : options->ssl_certificate,
                    options->ssl_certificate);
    bool is_used = use_chain(builder, leaf, bundle);
    X509_free(leaf);
    return is_used;
}

bool chain_use_files(struct tls_builder *builder)
{
    struct bundle bundle = { 0 };
    bool is_used = read_files(builder, &bundle) && use_bundle(builder, &bundle);
    bundle_clear(&bundle);
    return is_used;
}
