/* OpenSSL keeps errors in a queue for each thread, which all the clients of a worker share. */
#include "lib/tls/context.h"
#include "lib/tls/error.h"
#include "lib/tls/issuing/keyring.h"
#include "lib/tls/session.h"

#include "suites.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static void give_to_client(void *client, const void *data, size_t size)
{
    BIO_write(SSL_get_rbio(client), data, (int)size);
}

static void shake_hands(SSL *client, SSL *server)
{
    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    enum tls_result result = TLS_NEEDS_INPUT;
    for (int flights = 0; flights < 5 && result == TLS_NEEDS_INPUT; flights++) {
        char flight[4096];
        SSL_connect(client);
        int size = BIO_read(SSL_get_wbio(client), flight, sizeof flight);
        result = tls_session_handshake(server, &(struct tls_wire){ .received = flight,
                                                                   .received_size = (size_t)size,
                                                                   .transmit = give_to_client,
                                                                   .context = client });
    }
    ck_assert_int_eq(result, TLS_DONE);
}

static void leave_stale_error(void)
{
    ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH);
}

START_TEST(an_error_of_another_session_does_not_fail_one_that_waits_for_input)
{
    const struct tls_options options = { .ssl_min_version = TLS_1_2, .ssl_max_version = TLS_1_3 };
    struct keyring keyring = { 0 };
    SSL_CTX *context = tls_context_new(&(struct tls_builder){
        .options = &options, .keyring = &keyring, .error = &(struct error){ 0 } });
    SSL *session = tls_session_accept(context);

    SSL_CTX *client_context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(client_context);
    shake_hands(client, session);

    char payload[2 * TLS_RECORD_SIZE];
    size_t size;
    struct tls_wire wire = {
        .received = "\x17", .received_size = 1, .transmit = give_to_client, .context = client
    };
    leave_stale_error();
    ck_assert_int_eq(
        tls_session_read(session, &wire, payload, sizeof payload, &size, &(size_t){ 0 }),
        TLS_NEEDS_INPUT);

    SSL_free(client);
    SSL_CTX_free(client_context);
    SSL_free(session);
    SSL_CTX_free(context);
    keyring_clear(&keyring);
}
END_TEST

START_TEST(taking_an_error_empties_the_queue)
{
    OPENSSL_init_ssl(OPENSSL_INIT_LOAD_SSL_STRINGS, NULL);
    leave_stale_error();
    leave_stale_error();
    ck_assert_str_eq(tls_error_take(), "bad length");
    ck_assert_uint_eq(ERR_peek_error(), 0);
}
END_TEST

Suite *tls_session_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("tls_session", &tests);
    tcase_add_test(tests, an_error_of_another_session_does_not_fail_one_that_waits_for_input);
    tcase_add_test(tests, taking_an_error_empties_the_queue);
    return suite;
}
