/* mbedtls_client PORT [OPTION...]: sends one line of its input, and prints what comes back.
 * The options are dtls, ca=FILE, host=NAME, identity=TEXT with key=TEXT, cert=FILE with
 * certkey=FILE, and rsa, which offers nothing that needs an elliptic curve. */
#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/error.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <mbedtls/timing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RESEND_MS = 250, HANDSHAKE_MS = 16000, TRIES = 40 };

static char **options;

/* The text after the name, or NULL. */
static const char *option(const char *name)
{
    for (char **each = options; *each; each++)
        if (strncmp(*each, name, strlen(name)) == 0)
            return *each + strlen(name);
    return NULL;
}

static int check(int result, const char *step)
{
    if (result >= 0)
        return result;
    char cause[256];
    mbedtls_strerror(result, cause, sizeof cause);
    fprintf(stderr, "%s failed: %s\n", step, cause);
    exit(EXIT_FAILURE);
}

static void configure_trust(mbedtls_ssl_config *config)
{
    static mbedtls_x509_crt authority;
    mbedtls_x509_crt_init(&authority);
    if (option("ca="))
        check(mbedtls_x509_crt_parse_file(&authority, option("ca=")), "reading the CA");
    else if (!option("key="))
        mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_NONE);
    mbedtls_ssl_conf_ca_chain(config, &authority, NULL);

    const char *key = option("key=");
    const char *identity = option("identity=");
    if (key && identity)
        check(mbedtls_ssl_conf_psk(config, (const unsigned char *)key, strlen(key),
                                   (const unsigned char *)identity, strlen(identity)),
              "setting the key");
}

static void configure_certificate(mbedtls_ssl_config *config)
{
    static mbedtls_x509_crt certificate;
    static mbedtls_pk_context key;
    check(mbedtls_x509_crt_parse_file(&certificate, option("cert=")), "reading the certificate");
    check(mbedtls_pk_parse_keyfile(&key, option("certkey="), NULL), "reading the key");
    check(mbedtls_ssl_conf_own_cert(config, &certificate, &key), "using the certificate");
}

static void offer_only_rsa(mbedtls_ssl_config *config)
{
    static const int suites[] = { MBEDTLS_TLS_RSA_WITH_AES_128_GCM_SHA256, 0 };
    static mbedtls_x509_crt_profile profile;
    profile = mbedtls_x509_crt_profile_default;
    profile.allowed_pks = MBEDTLS_X509_ID_FLAG(MBEDTLS_PK_RSA);
    mbedtls_ssl_conf_ciphersuites(config, suites);
    mbedtls_ssl_conf_cert_profile(config, &profile);
}

static void configure(mbedtls_ssl_config *config)
{
    static mbedtls_entropy_context entropy;
    static mbedtls_ctr_drbg_context random;
    mbedtls_entropy_init(&entropy);
    mbedtls_ctr_drbg_init(&random);
    mbedtls_ssl_config_init(config);
    check(mbedtls_ctr_drbg_seed(&random, mbedtls_entropy_func, &entropy, NULL, 0), "seeding");
    int transport = option("dtls") ? MBEDTLS_SSL_TRANSPORT_DATAGRAM : MBEDTLS_SSL_TRANSPORT_STREAM;
    check(mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT, transport,
                                      MBEDTLS_SSL_PRESET_DEFAULT),
          "configuring");
    mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, &random);
    mbedtls_ssl_conf_handshake_timeout(config, RESEND_MS, HANDSHAKE_MS);
    mbedtls_ssl_conf_read_timeout(config, option("dtls") ? RESEND_MS : 0);
    configure_trust(config);
    if (option("cert="))
        configure_certificate(config);
    if (option("rsa"))
        offer_only_rsa(config);
}

static void shake_hands(mbedtls_ssl_context *session)
{
    int result;
    while ((result = mbedtls_ssl_handshake(session)) == MBEDTLS_ERR_SSL_WANT_READ)
        continue;
    char verdict[512];
    uint32_t flags = mbedtls_ssl_get_verify_result(session);
    if (result < 0 && flags != UINT32_MAX &&
        mbedtls_x509_crt_verify_info(verdict, sizeof verdict, "", flags) > 0)
        fputs(verdict, stderr);
    check(result, "the handshake");
}

/* Over DTLS the line is sent again, since an echo may be lost. */
static void echo(mbedtls_ssl_context *session, const char *line)
{
    unsigned char answer[256];
    int size = MBEDTLS_ERR_SSL_TIMEOUT;
    for (int i = 0;
         i < TRIES && (size == MBEDTLS_ERR_SSL_TIMEOUT || size == MBEDTLS_ERR_SSL_WANT_READ); i++) {
        check(mbedtls_ssl_write(session, (const unsigned char *)line, strlen(line)), "writing");
        size = mbedtls_ssl_read(session, answer, sizeof answer);
    }
    fwrite(answer, 1, (size_t)check(size, "reading"), stdout);
}

int main(int argc, char **argv)
{
    char line[256];
    if (argc < 2 || !fgets(line, sizeof line, stdin))
        return EXIT_FAILURE;
    options = argv + 2;
    mbedtls_ssl_config config;
    configure(&config);

    mbedtls_net_context server;
    mbedtls_ssl_context session;
    mbedtls_timing_delay_context timer;
    mbedtls_net_init(&server);
    mbedtls_ssl_init(&session);
    check(mbedtls_net_connect(&server, "127.0.0.1", argv[1],
                              option("dtls") ? MBEDTLS_NET_PROTO_UDP : MBEDTLS_NET_PROTO_TCP),
          "connecting");
    check(mbedtls_ssl_setup(&session, &config), "setting up");
    check(mbedtls_ssl_set_hostname(&session, option("host=") ? option("host=") : "localhost"),
          "naming the server");
    mbedtls_ssl_set_bio(&session, &server, mbedtls_net_send, NULL, mbedtls_net_recv_timeout);
    mbedtls_ssl_set_timer_cb(&session, &timer, mbedtls_timing_set_delay, mbedtls_timing_get_delay);
    shake_hands(&session);
    echo(&session, line);
    return check(mbedtls_ssl_close_notify(&session), "closing");
}
