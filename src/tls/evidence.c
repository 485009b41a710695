#include "tls/evidence.h"

#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

size_t tls_format_name(char *text, size_t size, const X509_NAME *name)
{
    BIO *memory = BIO_new(BIO_s_mem());
    size_t length = 0;
    if (memory && X509_NAME_print_ex(memory, name, 0, XN_FLAG_RFC2253) > 0)
        BIO_read_ex(memory, text, size - 1, &length);
    BIO_free(memory);
    text[length] = '\0';
    return length;
}

static size_t keep(void *into, size_t capacity, const unsigned char *bytes, size_t size)
{
    size = MIN(size, capacity);
    if (size > 0)
        memcpy(into, bytes, size);
    return size;
}

/* The body of an extension, after the `skipped` bytes of lengths and types at its start. */
static size_t keep_extension(SSL *session, unsigned type, size_t skipped, void *into,
                             size_t capacity)
{
    const unsigned char *bytes;
    size_t size;
    if (!SSL_client_hello_get0_ext(session, type, &bytes, &size) || size < skipped)
        return 0;
    return keep(into, capacity, bytes + skipped, size - skipped);
}

static void keep_alpn(SSL *session, struct tls_evidence *evidence)
{
    /* Each name has its length before it, which becomes the comma. */
    unsigned char list[sizeof evidence->alpn];
    size_t size = keep_extension(session, TLSEXT_TYPE_application_layer_protocol_negotiation, 2,
                                 list, sizeof list);
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = list[at];
        list[at] = ',';
    }
    if (size > 0)
        memcpy(evidence->alpn, list + 1, size - 1);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's.
static int on_client_hello(SSL *session, int *alert, void *unused)
{
    struct tls_evidence *evidence = SSL_get_app_data(session);
    if (!evidence)
        return SSL_CLIENT_HELLO_SUCCESS;
    const unsigned char *ciphers;
    size_t size = SSL_client_hello_get0_ciphers(session, &ciphers);
    evidence->ciphers_size = keep(evidence->ciphers, sizeof evidence->ciphers, ciphers, size);
    keep_extension(session, TLSEXT_TYPE_server_name, 5, evidence->sni, sizeof evidence->sni - 1);
    keep_alpn(session, evidence);

    evidence->versions_size = keep_extension(session, TLSEXT_TYPE_supported_versions, 1,
                                             evidence->versions, sizeof evidence->versions);
    if (evidence->versions_size == 0) {
        unsigned highest = SSL_client_hello_get0_legacy_version(session);
        evidence->versions_size = keep(evidence->versions, sizeof evidence->versions,
                                       (unsigned char[]){ highest >> 8, highest & 0xff }, 2);
    }
    return SSL_CLIENT_HELLO_SUCCESS;
}

static int note_verification(int is_good, X509_STORE_CTX *store)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls_evidence *evidence = SSL_get_app_data(session);
    if (is_good || !evidence)
        return is_good;
    const X509 *certificate = X509_STORE_CTX_get0_cert(store);
    tls_format_name(evidence->subject, sizeof evidence->subject,
                    X509_get_subject_name(certificate));
    tls_format_name(evidence->issuer, sizeof evidence->issuer, X509_get_issuer_name(certificate));
    evidence->verify_error = X509_STORE_CTX_get_error(store);
    return is_good;
}

static int take_any(int is_good, X509_STORE_CTX *store)
{
    return 1;
}

static void note_alert(const SSL *session, int where, int alert)
{
    struct tls_evidence *evidence = where & SSL_CB_ALERT ? SSL_get_app_data(session) : NULL;
    if (!evidence || evidence->alert_direction != ALERT_NONE)
        return;
    evidence->alert = alert;
    evidence->alert_direction = where & SSL_CB_READ ? ALERT_RECEIVED : ALERT_SENT;
}

void tls_evidence_install(SSL_CTX *context, int verify_mode, bool takes_any)
{
    SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
    SSL_CTX_set_verify(context, verify_mode, takes_any ? take_any : note_verification);
}

void tls_evidence_attach(SSL *session, struct tls_evidence *evidence)
{
    SSL_set_app_data(session, evidence);
    SSL_set_info_callback(session, evidence ? note_alert : NULL);
}

static const char *name_version(SSL *session, const unsigned char *code)
{
    static const char *const names[] = { "SSLv3", "1.0", "1.1", "1.2", "1.3" };
    return code[0] == SSL3_VERSION_MAJOR && code[1] < COUNT_OF(names) ? names[code[1]] : NULL;
}

static const char *name_cipher(SSL *session, const unsigned char *code)
{
    const SSL_CIPHER *cipher = SSL_CIPHER_find(session, code);
    return cipher ? SSL_CIPHER_get_name(cipher) : NULL;
}

/* Two-byte codes by name, with commas between. */
static const char *list_codes(char *text, size_t capacity, const unsigned char *codes, size_t size,
                              const char *(*name_of)(SSL *, const unsigned char *), SSL *session)
{
    *text = '\0';
    for (size_t at = 0; at + 1 < size; at += 2) {
        char number[sizeof "0xffff"];
        snprintf(number, sizeof number, "0x%02x%02x", codes[at], codes[at + 1]);
        const char *name = name_of(session, codes + at);
        size_t length = strlen(text);
        snprintf(text + length, capacity - length, "%s%s", at ? "," : "", name ? name : number);
    }
    return text;
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

static const char *name_alert(int alert)
{
    /* OpenSSL 3.0 has no text for this one. */
    return (alert & 0xff) == SSL_AD_CERTIFICATE_REQUIRED ? "certificate required"
                                                         : SSL_alert_desc_string_long(alert);
}

struct fields tls_evidence_describe(struct tls_evidence_report *report, const char *reason,
                                    const struct tls_evidence *evidence, SSL *session)
{
    const char *versions = list_codes(report->versions, sizeof report->versions, evidence->versions,
                                      evidence->versions_size, name_version, session);
    const char *ciphers = list_codes(report->ciphers, sizeof report->ciphers, evidence->ciphers,
                                     evidence->ciphers_size, name_cipher, session);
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
        field_text("versions", unless_empty(versions)),
        field_long_text("ciphers", unless_empty(ciphers)),
    };
    return (struct fields){ memcpy(report->fields, fields, sizeof fields), COUNT_OF(fields) };
}
