/* The tests that ask whether a path depends on how a connection begins. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"
#include "lib/tls/facts.h"

#include <openssl/ssl.h>
#include <string.h>

/* A balancer may give each connection another backend, with a certificate of its own. */
enum { WHOLE_HELLOS_MAX = 32, SPLIT_HELLOS = 6, MESSAGE_SIZE = 16 };

/* Where a ClientHello has led. */
struct destination {
    unsigned char fingerprint[EVP_MAX_MD_SIZE]; /* zeros without a certificate */
    char subject[TLS_NAME_SIZE];
    char instance[GREETING_KEPT];
    bool is_expected;
};

static bool visit(struct checker *checker, bool splits_hello, struct destination *found)
{
    struct transfer transfer = { .request.splits_hello = splits_hello };
    const struct link *link = &transfer.session.link;
    *found = (struct destination){ 0 };
    bool has_echoed =
        transfer_open(checker, &transfer) && transfer_echo(checker, &transfer, MESSAGE_SIZE);
    const X509 *certificate = has_echoed ? SSL_get0_peer_certificate(link->tls) : NULL;
    if (certificate) {
        X509_digest(certificate, EVP_sha256(), found->fingerprint, NULL);
        tls_format_name(found->subject, sizeof found->subject, X509_get_subject_name(certificate));
    }
    if (has_echoed && link->greeting)
        link_instance(found->instance, link->greeting);
    found->is_expected = evidence_is_greeting_expected(link);
    transfer_close(&transfer);
    return has_echoed;
}

/* What whole ClientHellos have shown, in comparison with the split one. */
struct comparison_of_routes {
    bool has_certificate;
    bool has_instance;
    bool has_names; /* Some instance has answered twice, so the first word is a name. */
};

static bool compare_routes(struct checker *checker, const struct destination *split,
                           const struct destination *first, struct comparison_of_routes *seen)
{
    struct destination whole = *first;
    for (int i = 1;; i++) {
        seen->has_certificate |=
            memcmp(whole.fingerprint, split->fingerprint, sizeof whole.fingerprint) == 0;
        seen->has_instance |= checker->options->expect_greeting
                                  ? split->is_expected || !first->is_expected
                                  : strcmp(whole.instance, split->instance) == 0;
        if ((seen->has_certificate && seen->has_instance) || i == WHOLE_HELLOS_MAX)
            return true;
        if (!visit(checker, false, &whole))
            return false;
        seen->has_names |= strcmp(whole.instance, first->instance) == 0;
    }
}

#define ROUTES_BY_SEGMENT                                                                          \
    "the path routes by the first segment of a ClientHello: one in two segments"

static void try_split_hello(struct checker *checker, const struct destination *whole)
{
    struct destination split;
    struct comparison_of_routes seen = { .has_names = checker->options->expect_greeting };
    if (!visit(checker, true, &split)) {
        checker->is_opening_tested = true;
        check_fail(checker, ROUTES_BY_SEGMENT " got no echo");
    } else if (!compare_routes(checker, &split, whole, &seen)) {
        check_fail(checker, "the echo failed after a ClientHello was split");
    } else if (!seen.has_certificate) {
        check_fail(checker, ROUTES_BY_SEGMENT " got another certificate, for \"%.200s\"",
                   split.subject);
    } else if (!seen.has_instance && seen.has_names) {
        check_fail(checker, ROUTES_BY_SEGMENT " reached %.100s, and not %.100s", split.instance,
                   whole->instance);
    } else {
        check_pass(checker, "a ClientHello in two segments took the same route");
    }
}

/* The route for no name may be a pool that has the right backend too, so one try is not enough. */
void test_split_hello(struct checker *checker)
{
    struct destination whole;
    if (!visit(checker, false, &whole))
        check_fail(checker, "the echo failed before any ClientHello was split");
    for (int i = 0; i < SPLIT_HELLOS && checker->result == CHECK_OK; i++)
        try_split_hello(checker, &whole);
}

void test_server_first(struct checker *checker)
{
    struct transfer transfer = { 0 };
    if (checker->holds_greeting) {
        check_fail(checker, "the path holds the greeting back until the client has sent something");
        return;
    }
    bool is_open = transfer_open(checker, &transfer);
    nanos wait = transfer.session.link.took[STEP_GREETING];
    transfer_close(&transfer);
    if (!is_open)
        check_fail(checker, "the greeting did not come");
    else if (wait > SECOND + checker->round_trip)
        check_warn(checker,
                   "the path held the greeting for %.1f s, as if for the client's first "
                   "bytes",
                   clock_seconds(wait));
    else
        check_pass(checker, "the greeting came after %.3f ms, though the client was silent",
                   milliseconds((double)wait));
}
