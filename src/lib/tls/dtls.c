#include "lib/tls/dtls.h"

#include "lib/base/bytes.h"
#include "lib/base/macros.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>
#include <string.h>

/* Offsets in a record, and in the handshake message after its header (RFC 6347). */
enum { AT_TYPE = 0, AT_VERSION = 1, AT_EPOCH = 3, AT_LENGTH = 11, AT_MESSAGE = 13 };
enum {
    AT_MESSAGE_LENGTH = AT_MESSAGE + 1,
    AT_FRAGMENT_OFFSET = AT_MESSAGE + 6,
    AT_FRAGMENT_LENGTH = AT_MESSAGE + 9,
    AT_BODY = AT_MESSAGE + DTLS1_HM_HEADER_LENGTH,
    AT_RANDOM = AT_BODY + 2,
};

/* A slow radio link may take minutes over its retransmissions. */
#define COOKIE_LIFE (300 * SECOND)

/* Some devices take no more than the 32 bytes that DTLS 1.0 allowed. */
struct cookie {
    nanos issued_at;
    unsigned char mac[16];
};

size_t dtls_record_size(const char *bytes, size_t size)
{
    if (size < AT_MESSAGE || (unsigned char)bytes[AT_VERSION] != DTLS1_VERSION_MAJOR)
        return 0;
    size_t length = read_uint16(bytes + AT_LENGTH);
    bool fits =
        length <= size - AT_MESSAGE && length <= TLS_RECORD_SIZE + SSL3_RT_MAX_ENCRYPTED_OVERHEAD;
    return fits ? AT_MESSAGE + length : 0;
}

const char *dtls_hello_random(const char *datagram, size_t size)
{
    bool is_hello = dtls_record_size(datagram, size) >= AT_RANDOM + DTLS_RANDOM_SIZE &&
                    datagram[AT_TYPE] == SSL3_RT_HANDSHAKE &&
                    read_uint16(datagram + AT_EPOCH) == 0 &&
                    datagram[AT_MESSAGE] == SSL3_MT_CLIENT_HELLO &&
                    memcmp(datagram + AT_FRAGMENT_OFFSET, "\0\0", 3) == 0;
    return is_hello ? datagram + AT_RANDOM : NULL;
}

/* The offset after the field at `at`, whose length is in its first `width` bytes. Beyond `end`, if
 * the field is cut. */
static size_t skip_field(const char *bytes, size_t at, size_t width, size_t end)
{
    if (at + width > end)
        return end + 1;
    return at + width + (width == 1 ? (unsigned char)bytes[at] : read_uint16(bytes + at));
}

bool dtls_hello_needs_1_3(const char *datagram, size_t size)
{
    /* The session's id, the cookie, the ciphers and the compression methods. */
    static const size_t widths[] = { 1, 1, 2, 1 };
    size_t end = dtls_record_size(datagram, size);
    size_t at = AT_RANDOM + DTLS_RANDOM_SIZE;
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        at = skip_field(datagram, at, widths[i], end);
    at += 2;
    for (size_t next; (next = skip_field(datagram, at + 2, 2, end)) <= end; at = next) {
        if (read_uint16(datagram + at) != TLSEXT_TYPE_supported_versions)
            continue;
        /* After the extension's type and length, and the list's length. */
        for (at += 5; at + 2 <= next; at += 2)
            if (read_uint16(datagram + at) == DTLS1_2_VERSION)
                return false;
        return true;
    }
    return false;
}

static bool sign_cookie(struct cookie *cookie, const struct dtls_challenge *challenge,
                        nanos issued_at)
{
    unsigned char signed_bytes[sizeof issued_at + DTLS_CLIENT_SIZE_MAX];
    memcpy(mempcpy(signed_bytes, &issued_at, sizeof issued_at), challenge->client,
           challenge->client_size);
    unsigned char mac[EVP_MAX_MD_SIZE];
    if (!HMAC(EVP_sha256(), challenge->secret, DTLS_SECRET_SIZE, signed_bytes,
              sizeof issued_at + challenge->client_size, mac, NULL))
        return false;
    cookie->issued_at = issued_at;
    memcpy(cookie->mac, mac, sizeof cookie->mac);
    return true;
}

static bool is_good_cookie(const char *bytes, size_t size, const struct dtls_challenge *challenge)
{
    struct cookie given;
    struct cookie expected;
    if (size != sizeof given)
        return false;
    memcpy(&given, bytes, size);
    return given.issued_at > challenge->issued_after &&
           given.issued_at > challenge->now - COOKIE_LIFE &&
           sign_cookie(&expected, challenge, given.issued_at) &&
           CRYPTO_memcmp(expected.mac, given.mac, sizeof expected.mac) == 0;
}

/* A HelloVerifyRequest has the hello's record number, and names DTLS 1.0 whatever will follow. */
static void request_cookie(const struct tls_wire *wire, const struct cookie *cookie)
{
    enum {
        BODY_SIZE = 3 + sizeof *cookie,
        MAJOR = DTLS1_VERSION >> 8,
        MINOR = DTLS1_VERSION & 0xff
    };
    unsigned char request[AT_BODY + BODY_SIZE] = {
        [AT_TYPE] = SSL3_RT_HANDSHAKE,
        [AT_VERSION] = MAJOR,
        [AT_VERSION + 1] = MINOR,
        [AT_LENGTH + 1] = DTLS1_HM_HEADER_LENGTH + BODY_SIZE,
        [AT_MESSAGE] = DTLS1_MT_HELLO_VERIFY_REQUEST,
        [AT_MESSAGE_LENGTH + 2] = BODY_SIZE,
        [AT_FRAGMENT_LENGTH + 2] = BODY_SIZE,
        [AT_BODY] = MAJOR,
        [AT_BODY + 1] = MINOR,
        [AT_BODY + 2] = sizeof *cookie,
    };
    memcpy(request + AT_EPOCH, wire->received + AT_EPOCH, AT_LENGTH - AT_EPOCH);
    memcpy(request + AT_BODY + 3, cookie, sizeof *cookie);
    wire->transmit(wire->context, request, sizeof request);
}

/* Not by DTLSv1_listen, which needs a session of 80 KiB for each hello. */
enum tls_result dtls_check_cookie(const struct tls_wire *wire,
                                  const struct dtls_challenge *challenge)
{
    const char *hello = wire->received;
    size_t size = wire->received_size;
    size_t start = skip_field(hello, AT_RANDOM + DTLS_RANDOM_SIZE, 1, size);
    size_t end = skip_field(hello, start, 1, size);
    if (end > size || read_uint16(hello + AT_FRAGMENT_LENGTH + 1) != size - AT_BODY)
        return TLS_FAILED;
    if (is_good_cookie(hello + start + 1, end - start - 1, challenge))
        return TLS_DONE;
    struct cookie cookie;
    if (!sign_cookie(&cookie, challenge, challenge->now))
        return TLS_FAILED;
    request_cookie(wire, &cookie);
    return TLS_NEEDS_INPUT;
}

static int take_checked_cookie(SSL *session, const unsigned char *bytes, unsigned size)
{
    return 1;
}

void dtls_configure(SSL_CTX *context)
{
    /* With encrypt-then-MAC, OpenSSL ends the session at any record whose MAC is wrong. */
    SSL_CTX_set_options(context, SSL_OP_NO_ENCRYPT_THEN_MAC);
    SSL_CTX_set_cookie_verify_cb(context, take_checked_cookie);
}

/* Only DTLSv1_listen makes a session go on from the numbers of a cookie exchange. */
bool dtls_take_hello(SSL *session, struct tls_wire *wire)
{
    tls_session_attach(session, wire);
    ERR_clear_error();
    BIO_ADDR *unused = BIO_ADDR_new();
    bool is_taken = unused && DTLSv1_listen(session, unused) > 0;
    BIO_ADDR_free(unused);
    return is_taken;
}

bool dtls_is_plausible(const SSL *session, size_t mtu, const char *record, size_t size)
{
    size_t epoch = read_uint16(record + AT_EPOCH);
    if (record[AT_TYPE] < SSL3_RT_CHANGE_CIPHER_SPEC || record[AT_TYPE] > SSL3_RT_APPLICATION_DATA)
        return false;
    if (!SSL_is_init_finished(session))
        return epoch == 1 || (epoch == 0 && !dtls_is_payload(record));
    /* The record must have room for its header, nonce and tag. */
    return epoch == 1 && size >= mtu - DTLS_get_data_mtu(session);
}

bool dtls_is_payload(const char *record)
{
    return record[AT_TYPE] == SSL3_RT_APPLICATION_DATA;
}

enum tls_result dtls_read(SSL *session, struct tls_wire *wire, char payload[static TLS_RECORD_SIZE],
                          size_t *size)
{
    tls_session_attach(session, wire);
    ERR_clear_error();
    if (SSL_read_ex(session, payload, TLS_RECORD_SIZE, size))
        return TLS_DONE;
    int problem = SSL_get_error(session, 0);
    if (problem == SSL_ERROR_WANT_READ)
        return TLS_NEEDS_INPUT;
    return problem == SSL_ERROR_ZERO_RETURN ? TLS_CLOSED : TLS_FAILED;
}

nanos dtls_time_to_retransmit(SSL *session)
{
    struct timeval left;
    return DTLSv1_get_timeout(session, &left) ? left.tv_sec * SECOND + left.tv_usec * MICROSECOND
                                              : NEVER;
}

bool dtls_retransmit(SSL *session, struct tls_wire *wire)
{
    tls_session_attach(session, wire);
    ERR_clear_error();
    return DTLSv1_handle_timeout(session) >= 0;
}
