/* mbedtls_client PORT [CA-FILE]: sends one line of its input, and prints what comes back. */
#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int check(int result, const char *step)
{
    if (result >= 0)
        return result;
    fprintf(stderr, "%s failed with -0x%x\n", step, (unsigned)-result);
    exit(EXIT_FAILURE);
}

static void configure(mbedtls_ssl_config *config, const char *ca_file)
{
    static mbedtls_entropy_context entropy;
    static mbedtls_ctr_drbg_context random;
    static mbedtls_x509_crt authority;
    mbedtls_entropy_init(&entropy);
    mbedtls_ctr_drbg_init(&random);
    mbedtls_x509_crt_init(&authority);
    mbedtls_ssl_config_init(config);
    check(mbedtls_ctr_drbg_seed(&random, mbedtls_entropy_func, &entropy, NULL, 0), "seeding");
    check(mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                      MBEDTLS_SSL_PRESET_DEFAULT),
          "configuring");
    mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, &random);
    if (ca_file)
        check(mbedtls_x509_crt_parse_file(&authority, ca_file), "reading the CA");
    else
        mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_NONE);
    mbedtls_ssl_conf_ca_chain(config, &authority, NULL);
}

int main(int argc, char **argv)
{
    char line[256];
    if (argc < 2 || !fgets(line, sizeof line, stdin))
        return EXIT_FAILURE;
    mbedtls_ssl_config config;
    configure(&config, argv[2]);

    mbedtls_net_context server;
    mbedtls_ssl_context session;
    mbedtls_net_init(&server);
    mbedtls_ssl_init(&session);
    check(mbedtls_net_connect(&server, "127.0.0.1", argv[1], MBEDTLS_NET_PROTO_TCP), "connecting");
    check(mbedtls_ssl_setup(&session, &config), "setting up");
    check(mbedtls_ssl_set_hostname(&session, "localhost"), "naming the server");
    mbedtls_ssl_set_bio(&session, &server, mbedtls_net_send, mbedtls_net_recv, NULL);
    check(mbedtls_ssl_write(&session, (unsigned char *)line, strlen(line)), "writing");

    unsigned char answer[sizeof line];
    int size = check(mbedtls_ssl_read(&session, answer, sizeof answer), "reading");
    fwrite(answer, 1, (size_t)size, stdout);
    return check(mbedtls_ssl_close_notify(&session), "closing");
}
