/* OpenSSL keeps errors in a queue for each thread, which all the clients of a worker share. */
#include "tls/context.h"
#include "tls/error.h"
#include "tls/session.h"

#include "suites.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

static void transmit_nothing(void *context, const void *data, size_t size)
{
}

static void leave_stale_error(void)
{
    ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH);
}

START_TEST(an_error_of_another_session_does_not_fail_one_that_waits_for_input)
{
    const struct tls_options options = { .ssl_min_version = TLS_1_2, .ssl_max_version = TLS_1_3 };
    struct self_signed self_signed = { 0 };
    const char *culprit;
    SSL_CTX *context = tls_context_new(&options, &self_signed, &culprit, &(struct error){ 0 });
    SSL *session = tls_session_accept(context);

    struct tls_wire wire = { "\x16", 1, transmit_nothing, NULL };
    leave_stale_error();
    ck_assert_int_eq(tls_session_handshake(session, &wire), TLS_NEEDS_INPUT);

    char payload[2 * TLS_RECORD_SIZE];
    size_t size;
    wire = (struct tls_wire){ "\x03", 1, transmit_nothing, NULL };
    leave_stale_error();
    ck_assert_int_eq(tls_session_read(session, &wire, payload, sizeof payload, &size),
                     TLS_NEEDS_INPUT);

    SSL_free(session);
    SSL_CTX_free(context);
    self_signed_clear(&self_signed);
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
