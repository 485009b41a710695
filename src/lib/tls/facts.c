#include "lib/tls/facts.h"

#include <openssl/ssl.h>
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

static size_t copy(char text[static TLS_NAME_SIZE], const void *bytes, size_t size)
{
    size = MIN(size, TLS_NAME_SIZE - 1);
    if (size > 0)
        memcpy(text, bytes, size);
    text[size] = '\0';
    return size;
}

size_t tls_client_subject(const SSL *session, char text[static TLS_NAME_SIZE])
{
    const X509 *certificate = SSL_get0_peer_certificate(session);
    return certificate ? tls_format_name(text, TLS_NAME_SIZE, X509_get_subject_name(certificate))
                       : copy(text, NULL, 0);
}

size_t tls_alpn(const SSL *session, char text[static TLS_NAME_SIZE])
{
    const unsigned char *name;
    unsigned size;
    SSL_get0_alpn_selected(session, &name, &size);
    return copy(text, name, size);
}

/* OpenSSL keeps the identity only below TLS 1.3. For TLS 1.3, tls/psk.c puts it into the ticket. */
size_t tls_psk_identity(const SSL *session, char text[static TLS_NAME_SIZE])
{
    const char *identity = SSL_get_psk_identity(session);
    if (identity)
        return copy(text, identity, strlen(identity));
    void *bytes;
    size_t size;
    SSL_SESSION_get0_ticket_appdata(SSL_get0_session(session), &bytes, &size);
    return copy(text, bytes, size);
}

const char *tls_sni(const SSL *session)
{
    return SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);
}

const char *tls_group(SSL *session)
{
    int group = (int)SSL_get_negotiated_group(session);
    return group == NID_undef ? NULL : SSL_group_to_name(session, group);
}

const char *tls_version_if_established(const SSL *session)
{
    return session && SSL_is_init_finished(session) ? SSL_get_version(session) : NULL;
}
