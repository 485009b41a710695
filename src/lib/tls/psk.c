#include "lib/tls/psk.h"

#include "lib/base/bytes.h"
#include "lib/base/fields.h"
#include "lib/tls/evidence.h"

#include <openssl/ssl.h>
#include <string.h>

/* Where a context keeps its table. It is set once, before any context has one. */
static int table_index = -1;

static void free_table(void *context, void *table, CRYPTO_EX_DATA *data, int index, long number,
                       void *pointer)
{
    psk_table_free(table);
}

const struct psk_table *psk_table_of(const SSL_CTX *context)
{
    return SSL_CTX_get_ex_data(context, table_index);
}

static const struct psk *find(const SSL *session, const void *identity, size_t size)
{
    return psk_table_find(psk_table_of(SSL_get_SSL_CTX(session)), identity, size);
}

/* For TLS 1.2 and DTLS. */
static unsigned give_key(SSL *session, const char *identity, unsigned char *key, unsigned capacity)
{
    /* TLS 1.3 asks here too, with the bytes of a ticket. */
    if (SSL_version(session) == TLS1_3_VERSION)
        return 0;
    const struct psk *psk = find(session, identity, strlen(identity));
    tls_evidence_note_psk(session, identity, strlen(identity), psk);
    if (!psk || psk->key_size > capacity)
        return 0;
    memcpy(key, psk->key, psk->key_size);
    return (unsigned)psk->key_size;
}

/* For TLS 1.3, where a key poses as a session to resume. Tickets carry the identity on. */
static int give_session(SSL *session, const unsigned char *identity, size_t size,
                        SSL_SESSION **found)
{
    const struct psk *psk = find(session, identity, size);
    *found = NULL;
    if (!psk)
        return 1;
    tls_evidence_note_psk(session, identity, size, true);
    SSL_SESSION *made = SSL_SESSION_new();
    if (made && SSL_SESSION_set1_master_key(made, psk->key, psk->key_size) &&
        SSL_SESSION_set_cipher(made, SSL_get_pending_cipher(session)) &&
        SSL_SESSION_set_protocol_version(made, TLS1_3_VERSION) &&
        SSL_SESSION_set1_ticket_appdata(made, identity, size))
        *found = made;
    else
        SSL_SESSION_free(made);
    return *found != NULL;
}

/* A key is tied to SHA-256 unless it says otherwise, and the suite must have the same hash. */
static void put_sha256_first(SSL *session)
{
    const STACK_OF(SSL_CIPHER) *ciphers = SSL_get_ciphers(session);
    struct line suites = { 0 };
    for (int is_sha256 = 1; is_sha256 >= 0; is_sha256--) {
        for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
            const char *name = SSL_CIPHER_get_name(sk_SSL_CIPHER_value(ciphers, i));
            if (strncmp(name, "TLS_", 4) == 0 && (strstr(name, "SHA256") != NULL) == is_sha256)
                line_printf(&suites, "%s%s", suites.size ? ":" : "", name);
        }
    }
    SSL_set_ciphersuites(session, suites.bytes);
}

enum { AGE_SIZE = 4, TICKET_SIZE_MIN = 96 };

/* A key's age, which follows its identity, is 0. So is a ticket's from a client without a clock,
 * but a ticket is long and encrypted. */
static bool is_ticket(const unsigned char *identity, size_t length)
{
    return memcmp(identity + length, (char[AGE_SIZE]){ 0 }, AGE_SIZE) != 0 ||
           (length >= TICKET_SIZE_MIN && !text_is_utf8((const char *)identity, length));
}

/* For an unknown identity, OpenSSL falls back to the certificate. That is right for an old ticket,
 * but would make a device with an unknown key seem to work. */
bool psk_check_hello(SSL *session)
{
    const unsigned char *list;
    size_t size;
    if (!psk_table_of(SSL_get_SSL_CTX(session)) ||
        SSL_get_max_proto_version(session) != TLS1_3_VERSION ||
        !SSL_client_hello_get0_ext(session, TLSEXT_TYPE_psk, &list, &size) || size < 2 ||
        read_uint16(list) > size - 2)
        return true;
    const unsigned char *end = list + 2 + read_uint16(list);
    const unsigned char *unknown = NULL;
    for (const unsigned char *at = list + 2; end - at >= 2;) {
        const unsigned char *identity = at + 2;
        size_t length = read_uint16(at);
        if (length + AGE_SIZE > (size_t)(end - identity))
            return true;
        if (find(session, identity, length)) {
            put_sha256_first(session);
            return true;
        }
        if (!unknown && !is_ticket(identity, length))
            unknown = at;
        at = identity + length + AGE_SIZE;
    }
    if (unknown)
        tls_evidence_note_psk(session, unknown + 2, read_uint16(unknown), false);
    return !unknown;
}

static bool attach(SSL_CTX *context, struct psk_table *table, struct error *error)
{
    if (SSL_CTX_set_ex_data(context, table_index, table)) {
        SSL_CTX_set_psk_server_callback(context, give_key);
        SSL_CTX_set_psk_find_session_callback(context, give_session);
        /* A small device may have no key exchange beside the key. */
        SSL_CTX_set_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
        return true;
    }
    psk_table_free(table);
    return fail_memory(error);
}

bool psk_use(struct tls_builder *builder)
{
    if (table_index < 0)
        table_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_table);
    if (table_index < 0)
        return fail_memory(builder->error);
    if (!builder->options->ssl_psk_file)
        return true;
    builder->culprit = "ssl_psk_file";
    struct psk_table *table =
        psk_table_read(builder->culprit, builder->options->ssl_psk_file, builder->error);
    if (table && !builder->is_quiet)
        tls_file_warn_if_public(builder->culprit, builder->options->ssl_psk_file);
    return table && attach(builder->context, table, builder->error);
}

static unsigned give_own_key(SSL *client, const char *hint, char *identity, unsigned identity_room,
                             unsigned char *key, unsigned key_room)
{
    const struct psk *psk = SSL_get_app_data(client);
    if (strlen(psk->identity) > identity_room || psk->key_size > key_room)
        return 0;
    stpcpy(identity, psk->identity);
    memcpy(key, psk->key, psk->key_size);
    return (unsigned)psk->key_size;
}

bool psk_offer(SSL *client, const struct psk *psk)
{
    SSL_set_psk_client_callback(client, give_own_key);
    return SSL_set_app_data(client, (void *)psk);
}
