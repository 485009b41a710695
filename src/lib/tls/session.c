#include "lib/tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/param.h>

static int wire_read(BIO *bio, char *data, size_t capacity, size_t *size)
{
    struct tls_wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *size = MIN(capacity, wire->received_size);
    if (*size == 0) {
        wire->has_run_dry = true;
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(data, wire->received, *size);
    wire->received += *size;
    wire->received_size -= *size;
    return 1;
}

static int wire_write(BIO *bio, const char *data, size_t size, size_t *written)
{
    struct tls_wire *wire = BIO_get_data(bio);
    wire->transmit(wire->context, data, size);
    *written = size;
    return 1;
}

static long wire_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL has no way to declare a method as constant data. */
static BIO_METHOD *wire_method;

bool tls_sessions_prepare(void)
{
    if (wire_method)
        return true;
    wire_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");
    return wire_method && BIO_meth_set_read_ex(wire_method, wire_read) &&
           BIO_meth_set_write_ex(wire_method, wire_write) &&
           BIO_meth_set_ctrl(wire_method, wire_control);
}

static void note_renegotiation(const SSL *session, int where, int alert)
{
    if (where == SSL_CB_WRITE_ALERT && (alert & 0xff) == SSL_AD_NO_RENEGOTIATION)
        ((struct tls_wire *)BIO_get_data(SSL_get_rbio(session)))->has_refused_renegotiation = true;
}

void tls_session_watch_renegotiation(SSL_CTX *context)
{
    SSL_CTX_set_info_callback(context, note_renegotiation);
}

SSL *tls_session_accept(SSL_CTX *context)
{
    SSL *session = SSL_new(context);
    BIO *bio = session ? BIO_new(wire_method) : NULL;
    if (!bio) {
        SSL_free(session);
        return NULL;
    }
    BIO_set_init(bio, 1);
    SSL_set_bio(session, bio, bio);
    SSL_set_accept_state(session);
    if (SSL_is_dtls(session)) {
        SSL_set_options(session, SSL_OP_NO_QUERY_MTU);
        SSL_set_mtu(session, DTLS_HANDSHAKE_MTU);
    }
    return session;
}

/* OpenSSL forgets a session that sent no close_notify, as only TLS 1.0 asked. It has already
 * forgotten one that ended in a fatal alert. */
void tls_session_free(SSL *session)
{
    SSL_set_shutdown(session, SSL_SENT_SHUTDOWN);
    SSL_free(session);
}

void tls_session_attach(SSL *session, struct tls_wire *wire)
{
    BIO_set_data(SSL_get_rbio(session), wire);
}

enum tls_result tls_session_handshake(SSL *session, struct tls_wire *wire)
{
    tls_session_attach(session, wire);
    ERR_clear_error();
    int result = SSL_do_handshake(session);
    if (result == 1)
        return TLS_DONE;
    return SSL_get_error(session, result) == SSL_ERROR_WANT_READ ? TLS_NEEDS_INPUT : TLS_FAILED;
}

enum tls_result tls_session_read(SSL *session, struct tls_wire *wire, char *payload,
                                 size_t capacity, size_t *size, size_t *largest_record)
{
    tls_session_attach(session, wire);
    /* A stale error from another session would turn a harmless wait into a failure. */
    ERR_clear_error();
    *size = 0;
    /* Without read-ahead, OpenSSL holds no whole record that it has not handed out. */
    while (wire->received_size > 0) {
        size_t part;
        if (SSL_read_ex(session, payload + *size, capacity - *size, &part)) {
            *size += part;
            *largest_record = MAX(*largest_record, part);
            continue;
        }
        int problem = SSL_get_error(session, 0);
        if (problem != SSL_ERROR_WANT_READ)
            return problem == SSL_ERROR_ZERO_RETURN ? TLS_CLOSED : TLS_FAILED;
    }
    return TLS_NEEDS_INPUT;
}

bool tls_session_write(SSL *session, struct tls_wire *wire, const char *payload, size_t size,
                       size_t record_size)
{
    tls_session_attach(session, wire);
    /* OpenSSL makes full records by itself, and then needs only one buffer for them all. */
    size_t step = record_size < TLS_RECORD_SIZE ? record_size : size;
    for (size_t at = 0, written; at < size; at += written)
        if (!SSL_write_ex(session, payload + at, MIN(size - at, step), &written))
            return false;
    return true;
}

void tls_session_close(SSL *session, struct tls_wire *wire)
{
    tls_session_attach(session, wire);
    /* A fatal error also puts a session back into the handshake state. */
    if (SSL_is_init_finished(session) && !(SSL_get_shutdown(session) & SSL_SENT_SHUTDOWN))
        SSL_shutdown(session);
}
