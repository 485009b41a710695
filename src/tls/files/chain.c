#include "tls/files/chain.h"

#include "base/log.h"
#include "tls/error.h"
#include "tls/facts.h"
#include "tls/files/bundle.h"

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
    return bundle_has_key(bundle, builder->culprit, path, builder->error);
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
    if (!builder->is_quiet && ASN1_TIME_cmp_time_t(X509_get0_notAfter(leaf), time(NULL)) < 0)
        log_warning("certificate has expired",
                    field_text("file", builder->options->ssl_certificate));
    return true;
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
