#include "tls/self_signed.h"

#include "base/log.h"
#include "tls/error.h"

#include <limits.h>
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/rsa.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Backdated for devices whose clock lags. Apple's clients refuse more than 825 days in all. */
enum { DAYS_BEFORE = 2, DAYS_AFTER = 820, SERIAL_BITS = 127, RSA_BITS = 2048 };

static bool add_extension(X509 *certificate, int nid, const char *value)
{
    X509V3_CTX context = { 0 };
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_host_names(X509 *certificate)
{
    static const char name_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-";
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    bool usable = *host && !host[strspn(host, name_characters)] && strcmp(host, "localhost") != 0;

    /* mbedTLS 2 ignores IP entries, so the address also stands as a name. */
    char names[256];
    snprintf(names, sizeof names, "DNS:localhost,DNS:127.0.0.1,IP:127.0.0.1,IP:::1%s%s",
             usable ? ",DNS:" : "", usable ? host : "");
    return add_extension(certificate, NID_subject_alt_name, names);
}

static bool set_random_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

static bool set_subject(X509 *certificate)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    return X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, (const unsigned char *)"echod", -1,
                                      -1, 0) &&
           X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"localhost",
                                      -1, -1, 0) &&
           X509_set_issuer_name(certificate, name);
}

/* Both certificates have one subject, so a client that trusts both needs the key identifiers. */
static bool certify(struct identity *identity, EVP_PKEY *key, const char *usage)
{
    X509 *certificate = X509_new();
    *identity = (struct identity){ key, certificate };
    return key && certificate && X509_set_version(certificate, X509_VERSION_3) &&
           set_random_serial(certificate) && set_subject(certificate) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), DAYS_AFTER, 0, NULL) &&
           X509_set_pubkey(certificate, key) && add_host_names(certificate) &&
           add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(certificate, NID_key_usage, usage) &&
           add_extension(certificate, NID_ext_key_usage, "serverAuth") &&
           add_extension(certificate, NID_subject_key_identifier, "hash") &&
           add_extension(certificate, NID_authority_key_identifier, "keyid:always") &&
           X509_sign(certificate, key, EVP_sha256());
}

static void log_fingerprint(const char *kind, const X509 *certificate)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char text[3 * EVP_MAX_MD_SIZE] = "";
    if (X509_digest(certificate, EVP_sha256(), digest, &size))
        OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, digest, size, ':');
    log_info("self-signed certificate", field_text("key", kind), field_text("sha256", text));
}

bool self_signed_make(struct self_signed *made, struct error *error)
{
    struct identity *ecdsa = &made->identities[0];
    struct identity *rsa = &made->identities[1];
    if (ecdsa->key)
        return true;
    if (!certify(ecdsa, EVP_EC_gen("P-256"), "critical,digitalSignature") ||
        !certify(rsa, EVP_RSA_gen(RSA_BITS), "critical,digitalSignature,keyEncipherment")) {
        self_signed_clear(made);
        error->out_of_resources = true;
        return fail_tls(error, "cannot make a self-signed certificate");
    }
    log_fingerprint("ECDSA", ecdsa->certificate);
    log_fingerprint("RSA", rsa->certificate);
    return true;
}

void self_signed_clear(struct self_signed *made)
{
    for (size_t i = 0; i < COUNT_OF(made->identities); i++) {
        EVP_PKEY_free(made->identities[i].key);
        X509_free(made->identities[i].certificate);
    }
    *made = (struct self_signed){ 0 };
}
