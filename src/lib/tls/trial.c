#include "lib/tls/trial.h"

#include "lib/base/log.h"
#include "lib/tls/algorithms.h"
#include "lib/tls/diagnosis.h"
#include "lib/tls/dtls.h"
#include "lib/tls/facts.h"
#include "lib/tls/psk.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/param.h>

enum { FLIGHTS_MAX = 4, CURVE_SIZE = 64 };

struct trial {
    struct tls_builder *builder;
    SSL_CTX *clients;
    char curve[CURVE_SIZE]; /* of ssl_certificate; empty if it has none */
    bool lacks_memory;

    /* Of the last handshake. The texts are constant, but for the copy of the group. */
    const char *failure;
    const char *version;
    const char *cipher;
    char group[CURVE_SIZE];
};

struct side {
    SSL *session;
    BIO *inbox;
    enum tls_result result;
};

static void deliver(void *inbox, const void *bytes, size_t size)
{
    BIO_write_ex(inbox, bytes, size, &(size_t){ 0 });
}

static void take_turn(struct side *side, struct side *other)
{
    char *bytes;
    size_t left = (size_t)BIO_get_mem_data(side->inbox, &bytes);
    do {
        size_t size = SSL_is_dtls(side->session) ? dtls_record_size(bytes, left) : left;
        if (side->result == TLS_NEEDS_INPUT)
            side->result =
                tls_session_handshake(side->session, &(struct tls_wire){ .received = bytes,
                                                                         .received_size = size,
                                                                         .transmit = deliver,
                                                                         .context = other->inbox });
        left = size ? left - size : 0;
        bytes = left ? bytes + size : NULL;
    } while (left > 0);
    (void)BIO_reset(side->inbox);
}

static void exchange_flights(struct trial *trial, struct side *client, struct side *server)
{
    struct tls_evidence evidence = { 0 };
    tls_evidence_attach(server->session, &evidence);
    SSL_set_verify(server->session, SSL_VERIFY_NONE, NULL);
    for (int i = 0; i < FLIGHTS_MAX && server->result == TLS_NEEDS_INPUT; i++) {
        take_turn(client, server);
        if (client->result == TLS_FAILED)
            break;
        take_turn(server, client);
    }
    trial->failure = server->result == TLS_DONE ? NULL : tls_diagnose(server->session, &evidence);
    tls_evidence_attach(server->session, NULL);
    if (trial->failure)
        return;
    const char *group = tls_group(server->session);
    trial->version = SSL_get_version(server->session);
    trial->cipher = SSL_get_cipher_name(server->session);
    snprintf(trial->group, sizeof trial->group, "%s", group ? group : "");
}

/* Runs one handshake with `session` as the client, and frees it. NULL means no memory. */
static bool shakes_hands(struct trial *trial, SSL *session)
{
    struct side client = { session, BIO_new(BIO_s_mem()), TLS_NEEDS_INPUT };
    struct side server = { tls_session_accept(trial->builder->context), BIO_new(BIO_s_mem()),
                           TLS_NEEDS_INPUT };
    trial->lacks_memory |= !client.session || !client.inbox || !server.session || !server.inbox;
    if (!trial->lacks_memory) {
        SSL_set_connect_state(client.session);
        exchange_flights(trial, &client, &server);
    }
    BIO_free(client.inbox);
    BIO_free(server.inbox);
    SSL_free(client.session);
    SSL_free(server.session);
    return !trial->lacks_memory && !trial->failure;
}

/* OpenSSL has no keyword for all groups, so the client offers the listener's groups and the curve
 * of its certificate. */
static void offer_groups(const struct trial *trial, SSL *client)
{
    const char *groups = trial->builder->options->ssl_groups;
    struct line list = { 0 };
    algorithms_format_list(&list, groups ? groups : "X25519:P-256:P-384:P-521");
    SSL_set1_groups_list(client, list.bytes);
    /* This fails, and changes nothing, if the curve is in the list already. */
    line_printf(&list, ":%s", trial->curve);
    if (*trial->curve)
        SSL_set1_groups_list(client, list.bytes);
}

static SSL *new_client_with_everything(const struct trial *trial, enum tls_version version)
{
    SSL *client = tls_session_accept(trial->clients);
    if (!client)
        return NULL;
    SSL_set_security_level(client, 0);
    SSL_set_min_proto_version(client, 0);
    SSL_set_max_proto_version(client,
                              SSL_is_dtls(client) ? DTLS1_2_VERSION : TLS1_VERSION + (int)version);
    SSL_set_cipher_list(client, "ALL:COMPLEMENTOFALL");
    SSL_set_ciphersuites(client, TLS_ALL_SUITES);
    SSL_set_max_cert_list(client, MEBIBYTE);
    offer_groups(trial, client);
    const struct psk_table *table = psk_table_of(trial->builder->context);
    if (table)
        psk_offer(client, table->keys);
    return client;
}

/* Tries each version from `highest` down. The failure that it keeps is that of the first. */
static bool serves_any_client(struct trial *trial, int highest)
{
    const struct tls_options *options = trial->builder->options;
    const char *failure = NULL;
    for (int version = MIN(highest, options->ssl_max_version); version >= options->ssl_min_version;
         version--) {
        if (shakes_hands(trial, new_client_with_everything(trial, version)))
            return true;
        failure = failure ? failure : trial->failure;
    }
    trial->failure = failure;
    return false;
}

static bool refuse(const struct trial *trial)
{
    struct tls_builder *builder = trial->builder;
    const struct tls_options *options = builder->options;
    if (trial->lacks_memory)
        return fail_memory(builder->error);
    const char *key = options->ssl_certificate
                          ? EVP_PKEY_get0_type_name(SSL_CTX_get0_privatekey(builder->context))
                          : "generated EC and RSA";
    if (trial->failure == tls_no_shared_groups && options->ssl_groups) {
        builder->culprit = "ssl_groups";
        return fail(builder->error,
                    "ssl_groups (%.200s) has no group that the listener's versions and ciphers "
                    "can use; add one, such as P-256",
                    options->ssl_groups);
    }
    if (trial->failure == tls_no_shared_signature_algorithms && options->ssl_signature_algorithms) {
        builder->culprit = "ssl_signature_algorithms";
        return fail(builder->error,
                    "ssl_signature_algorithms (%.200s) has none that the key of ssl_certificate "
                    "(%s) can serve; change one of them",
                    options->ssl_signature_algorithms, key);
    }
    const char *within = options->ssl_max_version < TLS_1_2 ? " within ssl_max_version" : "";
    builder->culprit = options->ssl_ciphers ? "ssl_ciphers" : "ssl_certificate";
    return fail(builder->error,
                "ssl_ciphers (%.200s) has no cipher%s that the key of ssl_certificate (%s) can "
                "serve; change one of them%s",
                options->ssl_ciphers ? options->ssl_ciphers : "not set",
                builder->is_dtls ? " for DTLS" : within, key,
                options->ssl_ciphers ? ". A weak, NULL or anonymous cipher also needs @SECLEVEL=0, "
                                       "and a PSK cipher needs ssl_psk_file"
                                     : "");
}

static bool judge(struct trial *trial)
{
    const struct tls_builder *builder = trial->builder;
    const struct tls_options *options = builder->options;
    /* A list that is of no use is a mistake, even if TLS 1.3 works without it. */
    if (options->ssl_ciphers && *options->ssl_ciphers != '@' &&
        options->ssl_min_version < TLS_1_3 && !serves_any_client(trial, TLS_1_2))
        return refuse(trial);
    if (shakes_hands(trial, tls_session_accept(trial->clients)))
        return true;
    if (!serves_any_client(trial, TLS_1_3))
        return refuse(trial);
    log_warning("a client with default settings cannot connect; it must offer these",
                field_text("version", trial->version), field_text("cipher", trial->cipher),
                field_if(*trial->group, field_text("group", trial->group)),
                field_if(*trial->curve, field_text("curve", trial->curve)));
    return true;
}

bool trial_run(struct tls_builder *builder)
{
    struct trial trial = {
        .builder = builder,
        .clients = SSL_CTX_new(builder->is_dtls ? DTLS_client_method() : TLS_client_method()),
    };
    const EVP_PKEY *key = SSL_CTX_get0_privatekey(builder->context);
    if (EVP_PKEY_is_a(key, "EC"))
        EVP_PKEY_get_group_name(key, trial.curve, sizeof trial.curve, NULL);
    bool is_usable = trial.clients ? judge(&trial) : fail_memory(builder->error);
    SSL_CTX_free(trial.clients);
    ERR_clear_error();
    return is_usable;
}
