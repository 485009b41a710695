#include "lib/tls/issuing/identity.h"

#include "lib/tls/error.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/bn.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <sys/stat.h>
#include <unistd.h>

/* Backdated for devices whose clock lags. Apple's clients refuse more than 825 days in all. */
enum { DAYS_BEFORE = 2, DAYS_AFTER = 820, SERIAL_BITS = 127, RSA_BITS = 2048 };

const char *const key_kind_names[] = { [KEY_EC] = "ec", [KEY_RSA] = "rsa", NULL };

EVP_PKEY *key_generate(enum key_kind kind)
{
    return kind == KEY_RSA ? EVP_RSA_gen(RSA_BITS) : EVP_EC_gen("P-256");
}

enum key_kind key_kind_of(const EVP_PKEY *key)
{
    return EVP_PKEY_is_a(key, "RSA") ? KEY_RSA : KEY_EC;
}

static bool set_random_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

static bool set_subject(X509 *certificate, const char *common_name)
{
    X509_NAME *name = X509_NAME_new();
    bool set = name &&
               X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, (const unsigned char *)"echod",
                                          -1, -1, 0) &&
               X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                          (const unsigned char *)common_name, -1, -1, 0) &&
               X509_set_subject_name(certificate, name);
    X509_NAME_free(name);
    return set;
}

static bool set_time(ASN1_TIME *field, const char *text, int days_from_now)
{
    return text ? ASN1_TIME_set_string_X509(field, text)
                : X509_time_adj_ex(field, days_from_now, 0, NULL) != NULL;
}

static bool add_extension(X509V3_CTX *context, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, context, nid, value);
    bool added = extension && X509_add_ext(context->subject_cert, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static const char *choose_usage(const struct certificate_plan *plan, const EVP_PKEY *key)
{
    if (!plan->purpose)
        return "critical,keyCertSign,cRLSign";
    return EVP_PKEY_is_a(key, "RSA") ? "critical,digitalSignature,keyEncipherment"
                                     : "critical,digitalSignature";
}

/* Certificates may share a subject, so a client that trusts two needs the key identifiers. */
static bool add_extensions(const struct identity *made, const struct certificate_plan *plan,
                           X509 *issuer)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, issuer, made->certificate, NULL, NULL, 0);
    return (!plan->names || X509_add1_ext_i2d(made->certificate, NID_subject_alt_name, plan->names,
                                              0, X509V3_ADD_DEFAULT) > 0) &&
           add_extension(&context, NID_basic_constraints,
                         plan->purpose ? "critical,CA:FALSE" : "critical,CA:TRUE") &&
           add_extension(&context, NID_key_usage, choose_usage(plan, made->key)) &&
           (!plan->purpose || add_extension(&context, NID_ext_key_usage, plan->purpose)) &&
           add_extension(&context, NID_subject_key_identifier, "hash") &&
           add_extension(&context, NID_authority_key_identifier, "keyid:always");
}

static bool certify(const struct identity *made, const struct certificate_plan *plan)
{
    X509 *certificate = made->certificate;
    const struct identity *issuer = plan->issuer ? plan->issuer : made;
    return X509_set_version(certificate, X509_VERSION_3) && set_random_serial(certificate) &&
           set_subject(certificate, plan->common_name) &&
           X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           set_time(X509_getm_notBefore(certificate), plan->validity.from, -DAYS_BEFORE) &&
           set_time(X509_getm_notAfter(certificate), plan->validity.until, DAYS_AFTER) &&
           X509_set_pubkey(certificate, made->key) &&
           add_extensions(made, plan, issuer->certificate) &&
           X509_sign(certificate, plan->forger ? plan->forger : issuer->key, EVP_sha256());
}

bool identity_make(struct identity *made, const struct certificate_plan *plan, struct error *error)
{
    *made = (struct identity){ plan->key ? EVP_PKEY_dup(plan->key) : key_generate(plan->key_kind),
                               X509_new() };
    if (made->key && made->certificate && certify(made, plan))
        return true;
    error->out_of_resources = true;
    return fail_tls(error, "cannot make a certificate");
}

void identity_clear(struct identity *identity)
{
    EVP_PKEY_free(identity->key);
    X509_free(identity->certificate);
    *identity = (struct identity){ 0 };
}

static bool encode(const struct identity *identity, enum identity_part part, int fd)
{
    BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
    bool is_written = false;
    if (file && part == PART_KEY)
        is_written = PEM_write_bio_PrivateKey(file, identity->key, NULL, NULL, 0, NULL, NULL);
    else if (file && part == PART_KEY_DER)
        is_written = i2d_PKCS8PrivateKey_bio(file, identity->key, NULL, NULL, 0, NULL, NULL);
    else if (file && part == PART_PEM)
        is_written = PEM_write_bio_X509(file, identity->certificate);
    else if (file)
        is_written = i2d_X509_bio(file, identity->certificate);
    BIO_free(file);
    ERR_clear_error();
    return is_written;
}

bool identity_write(const struct identity *identity, enum identity_part part, const char *path)
{
    mode_t mode = identity_part_is_key(part) ? 0600 : 0644;
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    /* The unit's umask would hide the certificate too. A file system without modes may refuse. */
    fchmod(fd, mode);
    bool is_written = encode(identity, part, fd) && fsync(fd) == 0;
    int cause = errno;
    close(fd);
    if (!is_written)
        unlink(path);
    errno = cause;
    return is_written;
}
