#include "lib/tls/diagnosis.h"

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/tls/error.h"
#include "lib/tls/facts.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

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

struct code_name {
    unsigned code;
    const char *name;
};

static const struct code_name versions[] = {
    { SSL3_VERSION, "SSLv3" },  { TLS1_VERSION, "1.0" },   { TLS1_1_VERSION, "1.1" },
    { TLS1_2_VERSION, "1.2" },  { TLS1_3_VERSION, "1.3" }, { DTLS1_VERSION, "1.0" },
    { DTLS1_2_VERSION, "1.2" }, { 0xfefc, "1.3" },         { 0 },
};

/* OpenSSL 3.0 has no call that names these. They are as ssl_signature_algorithms takes them. */
static const struct code_name signature_algorithms[] = {
    { 0x0201, "rsa_pkcs1_sha1" },
    { 0x0202, "DSA+SHA1" },
    { 0x0203, "ECDSA+SHA1" },
    { 0x0301, "rsa_pkcs1_sha224" },
    { 0x0302, "DSA+SHA224" },
    { 0x0303, "ECDSA+SHA224" },
    { 0x0401, "rsa_pkcs1_sha256" },
    { 0x0402, "DSA+SHA256" },
    { 0x0403, "ecdsa_secp256r1_sha256" },
    { 0x0501, "rsa_pkcs1_sha384" },
    { 0x0502, "DSA+SHA384" },
    { 0x0503, "ecdsa_secp384r1_sha384" },
    { 0x0601, "rsa_pkcs1_sha512" },
    { 0x0602, "DSA+SHA512" },
    { 0x0603, "ecdsa_secp521r1_sha512" },
    { 0x0804, "rsa_pss_rsae_sha256" },
    { 0x0805, "rsa_pss_rsae_sha384" },
    { 0x0806, "rsa_pss_rsae_sha512" },
    { 0x0807, "ed25519" },
    { 0x0808, "ed448" },
    { 0x0809, "rsa_pss_pss_sha256" },
    { 0x080a, "rsa_pss_pss_sha384" },
    { 0x080b, "rsa_pss_pss_sha512" },
    { 0 },
};

typedef const char *code_namer(SSL *, unsigned code);

static const char *look_up(const struct code_name *table, unsigned code)
{
    while (table->name && table->code != code)
        table++;
    return table->name;
}

static const char *name_version(SSL *session, unsigned code)
{
    return look_up(versions, code);
}

static const char *name_signature_algorithm(SSL *session, unsigned code)
{
    return look_up(signature_algorithms, code);
}

static const char *name_cipher(SSL *session, unsigned code)
{
    const SSL_CIPHER *cipher =
        SSL_CIPHER_find(session, (unsigned char[]){ code >> 8, code & 0xff });
    return cipher ? SSL_CIPHER_get_name(cipher) : NULL;
}

static const char *name_group(SSL *session, unsigned code)
{
    return SSL_group_to_name(session, TLSEXT_nid_unknown | (int)code);
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

/* With commas between. NULL for an empty list. */
static const char *list_codes(char *text, size_t capacity, const struct code_list *codes,
                              code_namer *name_of, SSL *session)
{
    *text = '\0';
    for (size_t at = 0; at + 1 < codes->size; at += 2) {
        uint16_t code = read_uint16(codes->bytes + at);
        char number[sizeof "0xffff"];
        snprintf(number, sizeof number, "0x%04hx", code);
        const char *name = name_of(session, code);
        size_t length = strlen(text);
        snprintf(text + length, capacity - length, "%s%s", at ? "," : "", name ? name : number);
    }
    return unless_empty(text);
}

static const char *name_alert(int alert)
{
    /* OpenSSL 3.0 has no text for this one. */
    return (alert & 0xff) == SSL_AD_CERTIFICATE_REQUIRED ? "certificate required"
                                                         : SSL_alert_desc_string_long(alert);
}

struct fields tls_report_failure(struct tls_report *report, const char *reason, const char *remedy,
                                 const struct tls_evidence *evidence, SSL *session)
{
#define LIST(text, codes, namer) list_codes(text, sizeof(text), &evidence->codes, namer, session)
    const char *alert_key =
        evidence->alert_direction == ALERT_SENT ? "alert_sent" : "alert_received";
    const struct field fields[COUNT_OF(report->fields)] = {
        field_text("reason", reason),
        field_if(evidence->verify_error,
                 field_text("verify", X509_verify_cert_error_string(evidence->verify_error))),
        field_text("subject", unless_empty(evidence->subject)),
        field_text("issuer", unless_empty(evidence->issuer)),
        field_text("sni", unless_empty(evidence->sni)),
        field_if(evidence->alert_direction != ALERT_NONE,
                 field_text(alert_key, name_alert(evidence->alert))),
        field_text("alpn", unless_empty(evidence->alpn)),
        field_text("versions", LIST(report->texts[0], versions, name_version)),
        field_long_text("ciphers", LIST(report->ciphers, ciphers, name_cipher)),
        field_text("groups", LIST(report->texts[1], groups, name_group)),
        field_text("signature_algorithms",
                   LIST(report->texts[2], signature_algorithms, name_signature_algorithm)),
        field_if(evidence->psk != PSK_NOT_NAMED,
                 field_text("psk_identity", evidence->psk_identity)),
        field_text("remedy", remedy),
    };
    return (struct fields){ memcpy(report->fields, fields, sizeof fields), COUNT_OF(fields) };
}

struct fields tls_report_success(struct tls_report *report, const struct tls_evidence *evidence,
                                 SSL *session)
{
    tls_alpn(session, report->texts[0]);
    tls_client_subject(session, report->texts[1]);
    tls_psk_identity(session, report->texts[2]);
    /* To OpenSSL, a TLS 1.3 handshake with a pre-shared key is a resumption too. */
    bool is_resumed = SSL_session_reused(session) && evidence->psk == PSK_NOT_NAMED;
    const struct field fields[COUNT_OF(report->fields)] = {
        field_text("version", SSL_get_version(session)),
        field_text("cipher", SSL_get_cipher_name(session)),
        field_text("group", tls_group(session)),
        field_text("sni", tls_sni(session)),
        field_text("alpn", unless_empty(report->texts[0])),
        field_boolean("resumed", is_resumed),
        field_text("subject", unless_empty(report->texts[1])),
        field_text("psk_identity", unless_empty(report->texts[2])),
    };
    return (struct fields){ memcpy(report->fields, fields, sizeof fields), COUNT_OF(fields) };
}
