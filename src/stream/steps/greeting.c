/* The opening step that fills the greeting with the facts of one connection, and sends it. */
#include "proto/greeting.h"
#include "stream/steps/step.h"
#include "stream/transport_tls.h"
#include "tls/evidence.h"

#include <assert.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

static_assert((size_t)GREETING_MAX <= PAYLOAD_SIZE, "a greeting is made in the payload buffer");

static size_t put(char value[static GREETING_VALUE_SIZE], const char *text)
{
    snprintf(value, GREETING_VALUE_SIZE, "%s", text ? text : "");
    return strlen(value);
}

static size_t get_tls_field(const SSL *session, enum greeting_field field,
                            char value[static GREETING_VALUE_SIZE])
{
    const X509 *certificate = SSL_get0_peer_certificate(session);
    const unsigned char *alpn;
    unsigned size;
    switch (field) {
    case FIELD_TLS_VERSION:
        return put(value, SSL_get_version(session));
    case FIELD_TLS_CIPHER:
        return put(value, SSL_get_cipher_name(session));
    case FIELD_SNI:
        return put(value, SSL_get_servername(session, TLSEXT_NAMETYPE_host_name));
    case FIELD_ALPN:
        SSL_get0_alpn_selected(session, &alpn, &size);
        if (size > 0)
            memcpy(value, alpn, size);
        return size;
    default:
        return certificate
                   ? tls_format_name(value, GREETING_VALUE_SIZE, X509_get_subject_name(certificate))
                   : 0;
    }
}

static size_t get_field(void *context, enum greeting_field field,
                        char value[static GREETING_VALUE_SIZE])
{
    const struct connection *connection = context;
    const struct accepted_socket *accepted = &connection->accepted;
    const SSL *session = transport_tls_session(connection);
    struct address address;
    switch (field) {
    case FIELD_HOST:
        return gethostname(value, GREETING_VALUE_SIZE) == 0 ? strlen(value) : 0;
    case FIELD_LISTENER:
        return put(value, accepted->listener->name);
    case FIELD_WORKER:
        return (size_t)snprintf(value, GREETING_VALUE_SIZE, "%d", accepted->worker);
    case FIELD_CLIENT:
        return put(value, ADDRESS_TEXT(&accepted->client));
    case FIELD_CLIENT_IP:
        return put(value, IP_TEXT(&accepted->client));
    case FIELD_PEER:
        return address_of_peer(&address, accepted->fd) ? put(value, ADDRESS_TEXT(&address)) : 0;
    case FIELD_SERVER:
        return address_of_socket(&address, accepted->fd) ? put(value, ADDRESS_TEXT(&address)) : 0;
    default:
        return session ? get_tls_field(session, field, value) : 0;
    }
}

static bool greeting_applies(const struct listener_settings *settings)
{
    return settings->greeting.template;
}

/* It goes straight to the transport, so faults and the counts of payload leave it out. */
static struct step_result greeting_on_input(struct connection *connection, const char *bytes,
                                            size_t size)
{
    char *line = connection->context->buffers->payload;
    size_t length =
        greeting_render(&connection_settings(connection)->greeting, get_field, connection, line);
    connection->transport->send(connection, line, length);
    return (struct step_result){ STEP_DONE, 0 };
}

const struct step greeting_step = { .applies = greeting_applies, .on_input = greeting_on_input };
