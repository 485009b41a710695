#include "lib/tls/diagnosis.h"

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/tls/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

const char tls_no_shared_groups[] = "no shared groups";
const char tls_no_shared_signature_algorithms[] = "no shared signature algorithms";

static int authentication_by(const EVP_PKEY *key)
{
    if (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS"))
        return NID_auth_rsa;
    return EVP_PKEY_is_a(key, "DSA") ? NID_auth_dss : NID_auth_ecdsa;
}

static const EVP_PKEY *find_key(SSL *session, const SSL_CIPHER *cipher)
{
    for (long which = SSL_CERT_SET_FIRST; SSL_set_current_cert(session, which);
         which = SSL_CERT_SET_NEXT)
        if (authentication_by(SSL_get_privatekey(session)) == SSL_CIPHER_get_auth_nid(cipher))
            return SSL_get_privatekey(session);
    return NULL;
}

/* Below TLS 1.3, the client's groups must also hold the curve of the certificate. */
static bool lacks_curve(SSL *session, const EVP_PKEY *key, const struct code_list *groups)
{
    char curve[64];
    if (groups->size == 0 || !EVP_PKEY_is_a(key, "EC") ||
        !EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL))
        return false;
    const char *wanted = SSL_group_to_name(session, OBJ_sn2nid(curve));
    for (size_t at = 0; at + 1 < groups->size; at += 2) {
        int code = read_uint16(groups->bytes + at);
        if (text_equal(SSL_group_to_name(session, TLSEXT_nid_unknown | code), wanted))
            return false;
    }
    return true;
}

/* What kept a cipher that both sides have from being chosen. NULL: nothing but the cipher. */
static const char *find_obstacle(SSL *session, const SSL_CIPHER *cipher,
                                 const struct tls_evidence *evidence)
{
    int exchange = SSL_CIPHER_get_kx_nid(cipher);
    const EVP_PKEY *key = find_key(session, cipher);
    bool is_too_new = !SSL_is_dtls(session) && SSL_version(session) < TLS1_2_VERSION &&
                      text_equal(SSL_CIPHER_get_version(cipher), "TLSv1.2");
    if (is_too_new || (!key && exchange != NID_kx_ecdhe_psk))
        return NULL;
    bool needs_group = exchange == NID_kx_ecdhe || exchange == NID_kx_ecdhe_psk;
    if ((needs_group && SSL_get_shared_group(session, -1) == 0) ||
        (key && lacks_curve(session, key, &evidence->groups)))
        return tls_no_shared_groups;
    bool is_signed = exchange == NID_kx_ecdhe || exchange == NID_kx_dhe;
    return is_signed && evidence->signature_algorithms.size > 0 ? tls_no_shared_signature_algorithms
                                                                : NULL;
}

static bool has_cipher(const STACK_OF(SSL_CIPHER) * ciphers, const SSL_CIPHER *cipher)
{
    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++)
        if (SSL_CIPHER_get_id(sk_SSL_CIPHER_value(ciphers, i)) == SSL_CIPHER_get_id(cipher))
            return true;
    return false;
}

/* Below TLS 1.3, OpenSSL says "no shared cipher" whichever list had no match. */
static const char *blame_other_list(SSL *session, const struct tls_evidence *evidence)
{
    STACK_OF(SSL_CIPHER) *served = SSL_get1_supported_ciphers(session);
    const char *obstacle = NULL;
    for (int i = 0; !obstacle && i < sk_SSL_CIPHER_num(served); i++)
        if (has_cipher(SSL_get_client_ciphers(session), sk_SSL_CIPHER_value(served, i)))
            obstacle = find_obstacle(session, sk_SSL_CIPHER_value(served, i), evidence);
    sk_SSL_CIPHER_free(served);
    return obstacle;
}

/* NULL where OpenSSL's own reason says it best. */
static const char *explain(SSL *session, const struct tls_evidence *evidence)
{
    unsigned long code = ERR_peek_last_error();
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    bool is_garbled = evidence->alert_direction == ALERT_SENT &&
                      (evidence->alert & 0xff) == SSL_AD_BAD_RECORD_MAC;
    if (evidence->psk == PSK_UNKNOWN)
        return "unknown PSK identity";
    if (evidence->psk == PSK_KNOWN && (is_garbled || reason == SSL_R_BINDER_DOES_NOT_VERIFY))
        return "wrong pre-shared key";
    if (evidence->psk == PSK_KNOWN && reason == SSL_R_BAD_EXTENSION)
        return "the pre-shared key is for another hash than the suite's; use a SHA256 suite";
    if (reason == SSL_R_READ_TIMEOUT_EXPIRED)
        return evidence->psk == PSK_KNOWN
                   ? "probably a wrong pre-shared key; OpenSSL gave up after 12 retransmissions"
                   : "the client stalled until OpenSSL gave up, after 12 retransmissions";
    if (reason == SSL_R_NO_SUITABLE_KEY_SHARE)
        return tls_no_shared_groups;
    if (reason == SSL_R_NO_SUITABLE_SIGNATURE_ALGORITHM ||
        reason == SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS)
        return tls_no_shared_signature_algorithms;
    return reason == SSL_R_NO_SHARED_CIPHER && SSL_version(session) != TLS1_3_VERSION
               ? blame_other_list(session, evidence)
               : NULL;
}

const char *tls_diagnose(SSL *session, const struct tls_evidence *evidence)
{
    const char *explanation = explain(session, evidence);
    const char *reason = tls_error_take();
    return explanation ? explanation : reason;
}
