#include "lib/tls/evidence.h"

#include "lib/tls/facts.h"

#include <openssl/ssl.h>
#include <string.h>
#include <sys/param.h>

/* RFC 7250 */
enum { EXTENSION_SERVER_CERTIFICATE_TYPE = 20, CERTIFICATE_TYPE_X509 = 0 };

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

static void keep_codes(SSL *session, unsigned type, size_t skipped, struct code_list *list)
{
    list->size = keep_extension(session, type, skipped, list->bytes, sizeof list->bytes);
}

/* OpenSSL shows only the extensions that it knows. From 3.2 on it knows this one, and refuses. */
void tls_evidence_prepare(SSL_CTX *context)
{
    SSL_CTX_add_custom_ext(context, EXTENSION_SERVER_CERTIFICATE_TYPE, SSL_EXT_CLIENT_HELLO, NULL,
                           NULL, NULL, NULL, NULL);
}

void tls_evidence_note_input(struct tls_evidence *evidence, const char *bytes, size_t size)
{
    evidence->first_size += keep(evidence->first_bytes + evidence->first_size,
                                 sizeof evidence->first_bytes - evidence->first_size,
                                 (const unsigned char *)bytes, size);
}

void tls_evidence_note_hello(SSL *session)
{
    struct tls_evidence *evidence = SSL_get_app_data(session);
    if (!evidence)
        return;
    const unsigned char *ciphers;
    size_t size = SSL_client_hello_get0_ciphers(session, &ciphers);
    evidence->ciphers.size =
        keep(evidence->ciphers.bytes, sizeof evidence->ciphers.bytes, ciphers, size);
    keep_extension(session, TLSEXT_TYPE_server_name, 5, evidence->sni, sizeof evidence->sni - 1);
    keep_alpn(session, evidence);
    keep_codes(session, TLSEXT_TYPE_supported_groups, 2, &evidence->groups);
    keep_codes(session, TLSEXT_TYPE_signature_algorithms, 2, &evidence->signature_algorithms);

    unsigned char types[UINT8_MAX];
    size = keep_extension(session, EXTENSION_SERVER_CERTIFICATE_TYPE, 1, types, sizeof types);
    evidence->needs_raw_public_key = size > 0 && !memchr(types, CERTIFICATE_TYPE_X509, size);

    keep_codes(session, TLSEXT_TYPE_supported_versions, 1, &evidence->versions);
    if (evidence->versions.size == 0) {
        unsigned highest = SSL_client_hello_get0_legacy_version(session);
        evidence->versions = (struct code_list){ { highest >> 8, highest & 0xff }, 2 };
    }
}

void tls_evidence_note_refusal(X509_STORE_CTX *store)
{
    const SSL *session = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct tls_evidence *evidence = SSL_get_app_data(session);
    if (!evidence)
        return;
    const X509 *certificate = X509_STORE_CTX_get0_cert(store);
    tls_format_name(evidence->subject, sizeof evidence->subject,
                    X509_get_subject_name(certificate));
    tls_format_name(evidence->issuer, sizeof evidence->issuer, X509_get_issuer_name(certificate));
    evidence->verify_error = X509_STORE_CTX_get_error(store);
}

void tls_evidence_note_psk(SSL *session, const void *identity, size_t size, bool is_known)
{
    struct tls_evidence *evidence = SSL_get_app_data(session);
    if (!evidence)
        return;
    char *text = evidence->psk_identity;
    text[keep(text, sizeof evidence->psk_identity - 1, identity, size)] = '\0';
    evidence->psk = is_known ? PSK_KNOWN : PSK_UNKNOWN;
}

static void note_alert(const SSL *session, int where, int alert)
{
    struct tls_evidence *evidence = where & SSL_CB_ALERT ? SSL_get_app_data(session) : NULL;
    if (!evidence || evidence->alert_direction != ALERT_NONE)
        return;
    evidence->alert = alert;
    evidence->alert_direction = where & SSL_CB_READ ? ALERT_RECEIVED : ALERT_SENT;
}

void tls_evidence_attach(SSL *session, struct tls_evidence *evidence)
{
    SSL_set_app_data(session, evidence);
    SSL_set_info_callback(session, evidence ? note_alert : NULL);
}
