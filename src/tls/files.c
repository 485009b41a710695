#include "tls/files.h"

#include "base/log.h"
#include "tls/error.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/stat.h>
#include <unistd.h>

/* OpenSSL would prompt on the terminal. The signature is its pem_password_cb. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static int refuse_passphrase(char *passphrase, int size, int for_writing, void *was_asked)
{
    if (was_asked)
        *(bool *)was_asked = true;
    return -1;
}

/* OpenSSL's own message for these would be "no start line", or it would wait on a pipe. */
static bool check_file(struct tls_builder *builder, const char *setting, const char *path)
{
    builder->culprit = setting;
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return fail_errno(builder->error, "cannot read %s %s", setting, path);
    if (!S_ISREG(status.st_mode))
        return fail(builder->error, "%s %s is not a file; name a PEM file", setting, path);
    return true;
}

static bool use_chain(struct tls_builder *builder, const char *path)
{
    if (!check_file(builder, "ssl_certificate", path))
        return false;
    if (!SSL_CTX_use_certificate_chain_file(builder->context, path))
        return fail_tls(builder->error,
                        "ssl_certificate %s is not usable; give a PEM chain, the server's "
                        "certificate first",
                        path);
    if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(builder->context))) < 0)
        log_warning("certificate has expired", field_text("file", path));
    return true;
}

static EVP_PKEY *read_key(struct tls_builder *builder, const char *setting, const char *path)
{
    bool is_encrypted = false;
    BIO *file = BIO_new_file(path, "r");
    if (!file) {
        fail_tls(builder->error, "cannot read %s %s", setting, path);
        return NULL;
    }
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, refuse_passphrase, &is_encrypted);
    BIO_free(file);
    ERR_clear_error();
    if (!key && is_encrypted)
        fail(builder->error, "%s %s is encrypted; remove the passphrase with openssl pkey", setting,
             path);
    else if (!key)
        fail(builder->error, "%s %s holds no PEM private key; give the key's file as ssl_key",
             setting, path);
    return key;
}

static bool use_key(struct tls_builder *builder, const char *setting, const char *path)
{
    EVP_PKEY *key = check_file(builder, setting, path) ? read_key(builder, setting, path) : NULL;
    if (!key)
        return false;
    /* Loading alone would file an RSA key beside an EC certificate without complaint. */
    bool matches = X509_check_private_key(SSL_CTX_get0_certificate(builder->context), key) &&
                   SSL_CTX_use_PrivateKey(builder->context, key);
    EVP_PKEY_free(key);
    return matches ||
           fail_tls(builder->error,
                    "%s %s does not match ssl_certificate %s; give that certificate's own key",
                    setting, path, builder->options->ssl_certificate);
}

static bool use_self_signed(struct tls_builder *builder, struct self_signed *made)
{
    if (!self_signed_make(made, builder->error))
        return false;
    for (size_t i = 0; i < COUNT_OF(made->identities); i++)
        if (!SSL_CTX_use_certificate(builder->context, made->identities[i].certificate) ||
            !SSL_CTX_use_PrivateKey(builder->context, made->identities[i].key))
            return fail_tls(builder->error, "cannot use the self-signed certificate");
    return true;
}

bool tls_use_identity(struct tls_builder *builder, struct self_signed *made)
{
    const struct tls_options *options = builder->options;
    SSL_CTX_set_default_passwd_cb(builder->context, refuse_passphrase);
    if (!options->ssl_certificate)
        return use_self_signed(builder, made);
    return use_chain(builder, options->ssl_certificate) &&
           (options->ssl_key ? use_key(builder, "ssl_key", options->ssl_key)
                             : use_key(builder, "ssl_certificate", options->ssl_certificate));
}

bool tls_use_client_ca(struct tls_builder *builder)
{
    const char *path = builder->options->ssl_client_ca;
    if (!path || builder->options->ssl_client_auth == CLIENT_AUTH_NONE)
        return true;
    if (!check_file(builder, "ssl_client_ca", path))
        return false;
    STACK_OF(X509_NAME) *names = SSL_load_client_CA_file(path);
    SSL_CTX_set_client_CA_list(builder->context, names);
    /* Each certificate in the file is trusted, also one that is not a root. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(builder->context), X509_V_FLAG_PARTIAL_CHAIN);
    return (names && SSL_CTX_load_verify_file(builder->context, path)) ||
           fail_tls(builder->error, "ssl_client_ca %s is not usable; give PEM certificates", path);
}
