#include "lib/tls/client_auth.h"

#include "lib/tls/evidence.h"
#include "lib/tls/files/authorities.h"
#include "lib/tls/issuing/keyring.h"
#include "lib/tls/trust.h"

#include <openssl/ssl.h>

#define SETTING "ssl_client_ca"

/* The list of authorities is optional, and many devices take no message beyond one record. */
enum { NAMES_SIZE_MAX = 15 * 1024 };

static bool is_named(const SSL_CTX *context, const X509 *certificate)
{
    const STACK_OF(X509_NAME) *names = SSL_CTX_get_client_CA_list(context);
    for (int i = 0; i < sk_X509_NAME_num(names); i++)
        if (X509_NAME_cmp(sk_X509_NAME_value(names, i), X509_get_subject_name(certificate)) == 0)
            return true;
    return false;
}

static bool name_authorities(SSL_CTX *context, const STACK_OF(X509) * certificates)
{
    int size = 0;
    for (int i = 0; i < sk_X509_num(certificates) && size <= NAMES_SIZE_MAX; i++) {
        X509 *each = sk_X509_value(certificates, i);
        if (is_named(context, each))
            continue;
        size += 2 + i2d_X509_NAME(X509_get_subject_name(each), NULL);
        if (!SSL_CTX_add_client_CA(context, each))
            return false;
    }
    if (size > NAMES_SIZE_MAX)
        SSL_CTX_set_client_CA_list(context, NULL);
    return true;
}

static bool use_client_ca(struct tls_builder *builder)
{
    struct bundle bundle = { 0 };
    builder->culprit = SETTING;
    bool is_used =
        bundle_read_authorities(&bundle, SETTING, builder->options->ssl_client_ca,
                                builder->is_quiet, builder->error) &&
        bundle_has_certificate(&bundle, SETTING, builder->options->ssl_client_ca, builder->error) &&
        ((trust_bundle(builder->context, &bundle) &&
          name_authorities(builder->context, bundle.certificates)) ||
         fail_memory(builder->error));
    bundle_clear(&bundle);
    return is_used;
}

static bool use_test_authority(struct tls_builder *builder)
{
    struct identity authority = { 0 };
    SSL_CTX *context = builder->context;
    bool is_used = keyring_open_authority(builder, &authority) &&
                   ((X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.certificate) &&
                     SSL_CTX_add_client_CA(context, authority.certificate)) ||
                    fail_memory(builder->error));
    identity_clear(&authority);
    return is_used;
}

static int verify(int is_good, X509_STORE_CTX *store)
{
    if (!is_good)
        tls_evidence_note_refusal(store);
    return is_good;
}

static int take_any(int is_good, X509_STORE_CTX *store)
{
    return 1;
}

bool client_auth_use(struct tls_builder *builder)
{
    const struct tls_options *options = builder->options;
    enum client_auth auth = options->ssl_client_auth;
    if (auth == CLIENT_AUTH_NONE)
        return true;
    SSL_CTX_set_verify(builder->context,
                       SSL_VERIFY_PEER |
                           (auth == CLIENT_AUTH_OPTIONAL ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT),
                       auth == CLIENT_AUTH_ANY ? take_any : verify);
    if (options->ssl_client_ca)
        return use_client_ca(builder);
    return !options->ssl_authority || auth == CLIENT_AUTH_ANY || use_test_authority(builder);
}
