#include "tls/client_auth.h"

#include "base/log.h"
#include "tls/evidence.h"
#include "tls/files/bundle.h"
#include "tls/issuing/keyring.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <sys/stat.h>

#define SETTING "ssl_client_ca"

/* The list of authorities is optional, and many devices take no message beyond one record. */
enum { NAMES_SIZE_MAX = 15 * 1024 };

static int count_items(const struct bundle *bundle)
{
    return (bundle->certificates ? sk_X509_num(bundle->certificates) : 0) +
           (bundle->crls ? sk_X509_CRL_num(bundle->crls) : 0);
}

static bool read_member(struct tls_builder *builder, struct bundle *bundle, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", builder->options->ssl_client_ca, name);
    struct stat status;
    if (*name == '.' || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return true;
    int count = count_items(bundle);
    if (!bundle_read(bundle, SETTING, path, ITEM_CERTIFICATE | ITEM_CRL, builder->error))
        return false;
    if (count_items(bundle) == count && !builder->is_quiet)
        log_warning("file holds no certificate", field_text("file", path));
    return true;
}

static bool read_file_or_directory(struct tls_builder *builder, struct bundle *bundle)
{
    const char *path = builder->options->ssl_client_ca;
    struct dirent **members;
    int count = scandir(path, &members, NULL, alphasort);
    if (count < 0 && errno == ENOTDIR)
        return bundle_read(bundle, SETTING, path, ITEM_CERTIFICATE | ITEM_CRL, builder->error);
    if (count < 0)
        return fail_errno(builder->error, "cannot read " SETTING " %s", path);
    bool is_read = true;
    for (int i = 0; i < count; i++) {
        is_read = is_read && read_member(builder, bundle, members[i]->d_name);
        free(members[i]);
    }
    free(members);
    return is_read;
}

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

static bool trust(SSL_CTX *context, const struct bundle *bundle)
{
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    for (int i = 0; i < sk_X509_num(bundle->certificates); i++)
        if (!X509_STORE_add_cert(store, sk_X509_value(bundle->certificates, i)))
            return false;
    for (int i = 0; i < sk_X509_CRL_num(bundle->crls); i++)
        if (!X509_STORE_add_crl(store, sk_X509_CRL_value(bundle->crls, i)))
            return false;
    /* Each certificate is trusted, also one that is not a root. */
    X509_VERIFY_PARAM_set_flags(
        SSL_CTX_get0_param(context),
        X509_V_FLAG_PARTIAL_CHAIN |
            (bundle->crls ? X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL : 0));
    return name_authorities(context, bundle->certificates);
}

static bool use_client_ca(struct tls_builder *builder)
{
    struct bundle bundle = { 0 };
    builder->culprit = SETTING;
    bool is_used =
        read_file_or_directory(builder, &bundle) &&
        bundle_has_certificate(&bundle, SETTING, builder->options->ssl_client_ca, builder->error) &&
        (trust(builder->context, &bundle) || fail_memory(builder->error));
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

/* A CRL refuses those whom it lists. A missing or an old one locks nobody else out. */
static int verify(int is_good, X509_STORE_CTX *store)
{
    int problem = X509_STORE_CTX_get_error(store);
    if (is_good)
        return 1;
    if (problem == X509_V_ERR_UNABLE_TO_GET_CRL || problem == X509_V_ERR_CRL_HAS_EXPIRED ||
        problem == X509_V_ERR_CRL_NOT_YET_VALID) {
        X509_STORE_CTX_set_error(store, X509_V_OK);
        return 1;
    }
    tls_evidence_note_refusal(store);
    return 0;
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
