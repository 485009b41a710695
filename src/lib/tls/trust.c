#include "lib/tls/trust.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/param.h>

/* Test authorities often share a name and number their certificates from 1. So a CRL is another
 * authority's if that one is trusted too and signed it, and this issuer did not. */
static bool is_of_namesake(X509_STORE_CTX *store, X509_CRL *crl, const X509 *issuer)
{
    if (X509_CRL_verify(crl, X509_get0_pubkey(issuer)) > 0)
        return false;
    STACK_OF(X509) *namesakes = X509_STORE_CTX_get1_certs(store, X509_CRL_get_issuer(crl));
    bool is_found = false;
    for (int i = 0; !is_found && i < sk_X509_num(namesakes); i++)
        is_found = X509_CRL_verify(crl, X509_get0_pubkey(sk_X509_value(namesakes, i))) > 0;
    sk_X509_pop_free(namesakes, X509_free);
    return is_found;
}

/* OpenSSL's own check reads only the one CRL that it likes best. Here every CRL counts, also a
 * delta or one that is out of date, and a missing one locks nobody out. */
static bool is_listed(X509_STORE_CTX *store, X509 *certificate, const X509 *issuer)
{
    STACK_OF(X509_CRL) *crls = X509_STORE_CTX_get1_crls(store, X509_get_issuer_name(certificate));
    bool is_found = false;
    for (int i = 0; !is_found && i < sk_X509_CRL_num(crls); i++) {
        X509_CRL *crl = sk_X509_CRL_value(crls, i);
        /* The result 2 stands for a delta's entry that lifts a hold. */
        is_found = X509_CRL_get0_by_cert(crl, NULL, certificate) == 1 &&
                   !is_of_namesake(store, crl, issuer);
    }
    sk_X509_CRL_pop_free(crls, X509_CRL_free);
    return is_found;
}

static bool has_revoked_link(X509_STORE_CTX *store)
{
    const STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(store);
    int root = sk_X509_num(chain) - 1;
    for (int i = 0; i <= root; i++)
        if (is_listed(store, sk_X509_value(chain, i), sk_X509_value(chain, MIN(i + 1, root))))
            return true;
    return false;
}

static int go_on(int is_good, X509_STORE_CTX *store)
{
    return 1;
}

/* The first pass ends at any trusted certificate. A second goes on toward the root, whose CRL may
 * list an intermediate that is trusted too. */
static int check_revocation(X509_STORE_CTX *first)
{
    X509_STORE_CTX *again = X509_STORE_CTX_new();
    int problem = X509_V_ERR_OUT_OF_MEM;
    if (again && X509_STORE_CTX_init(again, X509_STORE_CTX_get0_store(first),
                                     X509_STORE_CTX_get0_cert(first),
                                     X509_STORE_CTX_get0_untrusted(first))) {
        X509_STORE_CTX_set_verify_cb(again, go_on);
        if (X509_verify_cert(again) > 0)
            problem = has_revoked_link(again) ? X509_V_ERR_CERT_REVOKED : X509_V_OK;
    }
    X509_STORE_CTX_free(again);
    ERR_clear_error();
    return problem;
}

static int verify_with_crls(X509_STORE_CTX *store, void *unused)
{
    if (X509_verify_cert(store) <= 0)
        return 0;
    int problem = check_revocation(store);
    if (problem == X509_V_OK)
        return 1;
    X509_STORE_CTX_set_error(store, problem);
    return X509_STORE_CTX_get_verify_cb(store)(0, store);
}

bool trust_bundle(SSL_CTX *context, const struct bundle *bundle)
{
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    for (int i = 0; i < sk_X509_num(bundle->certificates); i++)
        if (!X509_STORE_add_cert(store, sk_X509_value(bundle->certificates, i)))
            return false;
    for (int i = 0; i < sk_X509_CRL_num(bundle->crls); i++)
        if (!X509_STORE_add_crl(store, sk_X509_CRL_value(bundle->crls, i)))
            return false;
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    if (bundle->crls)
        SSL_CTX_set_cert_verify_callback(context, verify_with_crls, NULL);
    return true;
}
