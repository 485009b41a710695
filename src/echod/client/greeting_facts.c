#include "echod/client/greeting_facts.h"

#include "lib/tls/facts.h"

#include <assert.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

static_assert((size_t)TLS_NAME_SIZE <= GREETING_VALUE_SIZE, "a name is written in place");

static size_t copy(char value[static GREETING_VALUE_SIZE], const char *text)
{
    snprintf(value, GREETING_VALUE_SIZE, "%s", text ? text : "");
    return strlen(value);
}

static size_t get_tls_field(const SSL *session, enum greeting_field field,
                            char value[static GREETING_VALUE_SIZE])
{
    switch (field) {
    case FIELD_TLS_VERSION:
        return copy(value, SSL_get_version(session));
    case FIELD_TLS_CIPHER:
        return copy(value, SSL_get_cipher_name(session));
    case FIELD_SNI:
        return copy(value, tls_sni(session));
    case FIELD_ALPN:
        return tls_alpn(session, value);
    case FIELD_CLIENT_CERT:
        return tls_client_subject(session, value);
    case FIELD_PSK_IDENTITY:
        return tls_psk_identity(session, value);
    default:
        return 0;
    }
}

size_t greeting_facts_get(void *facts, enum greeting_field field, unsigned type,
                          char value[static GREETING_VALUE_SIZE])
{
    const struct greeting_facts *known = facts;
    switch (field) {
    case FIELD_HOST:
        return gethostname(value, GREETING_VALUE_SIZE) == 0 ? strlen(value) : 0;
    case FIELD_LISTENER:
        return copy(value, known->listener->name);
    case FIELD_WORKER:
        return (size_t)snprintf(value, GREETING_VALUE_SIZE, "%u", known->worker);
    case FIELD_CLIENT:
        return copy(value, ADDRESS_TEXT(&known->client));
    case FIELD_CLIENT_IP:
        return copy(value, IP_TEXT(&known->client));
    case FIELD_PEER:
        return copy(value, ADDRESS_TEXT(&known->peer));
    case FIELD_SERVER:
        return copy(value, ADDRESS_TEXT(&known->server));
    case FIELD_DESTINATION:
        return copy(value, ADDRESS_TEXT(&known->destination));
    default:
        return known->session ? get_tls_field(known->session, field, value) : 0;
    }
}
