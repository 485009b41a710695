#include "lib/tls/algorithms.h"

#include "lib/base/fields.h"
#include "lib/tls/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>

/* Forward secrecy and no CBC. AES-128 comes first, since it is the fastest. */
#define DEFAULT_CIPHERS "ECDHE+AESGCM+AES128:ECDHE+AESGCM:ECDHE+CHACHA20"
#define DEFAULT_SUITES "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256"

/* A device with a key often has one cipher alone, so these are generous. Plain PSK leads, since it
 * costs a device least, and gnutls-cli 3.7 crashes after ECDHE-PSK. CBC comes last. */
#define PSK_CIPHERS                                                                                \
    "kPSK+AESGCM+AES128:kPSK+AESGCM:kPSK+AESCCM+AES128:kPSK+AESCCM:kPSK+CHACHA20:"                 \
    "kECDHEPSK+CHACHA20:kDHEPSK+AESGCM:kDHEPSK+AESCCM:kDHEPSK+CHACHA20:kPSK+AES:kECDHEPSK+AES:"    \
    "kDHEPSK+AES"

enum { CCM8_KEY_BITS = 128 };

/* It is set once, before any context uses it. */
static int (*default_security_callback)(const SSL *, const SSL_CTX *, int, int, int, void *,
                                        void *);

/* From 3.2 on, OpenSSL rates CCM8 by its short tag, below every security level. Lowering the level
 * for it would also let weak certificates in. */
static int security_callback(const SSL *session, const SSL_CTX *context, int operation, int bits,
                             int nid, void *other, void *argument)
{
    if ((operation & SSL_SECOP_OTHER_TYPE) == SSL_SECOP_OTHER_CIPHER && bits < CCM8_KEY_BITS &&
        strstr(SSL_CIPHER_get_name(other), "CCM"))
        bits = CCM8_KEY_BITS;
    return default_security_callback(session, context, operation, bits, nid, other, argument);
}

void algorithms_allow_ccm8(SSL_CTX *context)
{
    if (!default_security_callback)
        default_security_callback = SSL_CTX_get_security_callback(context);
    SSL_CTX_set_security_callback(context, security_callback);
}

static void use_versions(const struct tls_builder *builder)
{
    const struct tls_options *options = builder->options;
    SSL_CTX *context = builder->context;
    bool is_dtls = builder->is_dtls;
    SSL_CTX_set_min_proto_version(context, is_dtls ? DTLS1_2_VERSION
                                                   : TLS1_VERSION + options->ssl_min_version);
    SSL_CTX_set_max_proto_version(context, is_dtls ? DTLS1_2_VERSION
                                                   : TLS1_VERSION + options->ssl_max_version);
    /* The old versions sign with SHA-1, which every higher level forbids. */
    if (options->ssl_min_version < TLS_1_2)
        SSL_CTX_set_security_level(context, 0);
}

/* The versions before 1.2 have none of the default ciphers; @SECLEVEL=0 asks for weak ones. */
static const char *base_ciphers(const struct tls_options *options)
{
    bool wants_weak = options->ssl_min_version < TLS_1_2 ||
                      (options->ssl_ciphers && strstr(options->ssl_ciphers, "@SECLEVEL=0"));
    return wants_weak ? "DEFAULT" : DEFAULT_CIPHERS;
}

/* Whether the list names ciphers that do not encrypt or do not authenticate. */
static bool asks_for_null(const char *ciphers)
{
    for (size_t length; *ciphers; ciphers += length + strspn(ciphers + length, ":, ")) {
        length = strcspn(ciphers, ":, ");
        if (!strchr("!-", *ciphers) &&
            (memmem(ciphers, length, "NULL", 4) || memmem(ciphers, length, "ADH", 3) ||
             memmem(ciphers, length, "AECDH", 5)))
            return true;
    }
    return false;
}

static bool use_ciphers(struct tls_builder *builder)
{
    const char *ciphers = builder->options->ssl_ciphers ? builder->options->ssl_ciphers : "";
    /* A list such as "@STRENGTH" names no cipher itself. */
    struct line list = { 0 };
    if (!*ciphers || *ciphers == '@')
        line_printf(&list, "%s:", base_ciphers(builder->options));
    /* At security level 0, even "ECDHE" and "HIGH" include such ciphers. */
    line_printf(&list, "%s%s", ciphers, asks_for_null(ciphers) ? "" : ":!eNULL:!aNULL");
    builder->culprit = "ssl_ciphers";
    return SSL_CTX_set_cipher_list(builder->context, list.bytes) ||
           fail_tls(builder->error,
                    "ssl_ciphers \"%.200s\" names no cipher of TLS 1.2 or older; see openssl "
                    "ciphers, or use ssl_ciphersuites for TLS 1.3",
                    ciphers);
}

static void list_ciphers(struct line *list, const SSL_CTX *context, bool with_psk)
{
    const STACK_OF(SSL_CIPHER) *ciphers = SSL_CTX_get_ciphers(context);
    for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); i++) {
        const char *name = SSL_CIPHER_get_name(sk_SSL_CIPHER_value(ciphers, i));
        if ((strstr(name, "PSK") != NULL) == with_psk)
            line_printf(list, "%s:", name);
    }
}

/* The PSK ciphers come first, or a device that also takes certificates would never use its key. */
static bool put_psk_ciphers_first(struct tls_builder *builder)
{
    const char *asked = builder->options->ssl_ciphers;
    struct line list = { 0 };
    if (asked && strstr(asked, "PSK"))
        list_ciphers(&list, builder->context, true);
    else
        line_printf(&list, PSK_CIPHERS ":");
    list_ciphers(&list, builder->context, false);
    return SSL_CTX_set_cipher_list(builder->context, list.bytes) ||
           fail_tls(builder->error, "cannot offer the ciphers for ssl_psk_file");
}

static bool use_suites(struct tls_builder *builder)
{
    const char *suites = builder->options->ssl_ciphersuites;
    if (!suites)
        suites = builder->options->ssl_psk_file ? TLS_ALL_SUITES : DEFAULT_SUITES;
    builder->culprit = "ssl_ciphersuites";
    return SSL_CTX_set_ciphersuites(builder->context, suites) ||
           fail_tls(builder->error,
                    "ssl_ciphersuites \"%.200s\" names no suite of TLS 1.3; see openssl ciphers "
                    "-s -tls1_3",
                    suites);
}

void algorithms_format_list(struct line *list, const char *names)
{
    line_printf(list, "%s", names);
    for (char *comma = list->bytes; (comma = strchr(comma, ','));)
        *comma = ':';
}

static bool use_list(struct tls_builder *builder, const char *setting, const char *names,
                     int command, const char *example)
{
    if (!names)
        return true;
    struct line list = { 0 };
    algorithms_format_list(&list, names);
    if (SSL_CTX_ctrl(builder->context, command, 0, list.bytes))
        return true;
    const char *bad = NULL;
    for (char *rest = list.bytes, *name; !bad && (name = strsep(&rest, ":"));)
        if (!SSL_CTX_ctrl(builder->context, command, 0, name))
            bad = name;
    ERR_clear_error();
    builder->culprit = setting;
    if (!bad)
        return fail(builder->error, "%s \"%.200s\" has a name twice; keep one", setting, names);
    return fail(builder->error,
                "%s has \"%.80s\", which OpenSSL does not know; write a list such as \"%s\"",
                setting, bad, example);
}

/* OpenSSL sizes its group by the key or the cipher, and below this level goes down to 1024 bits. */
static bool use_dh_group(struct tls_builder *builder)
{
    enum { LEVEL_FOR_2048_BITS = 2 };
    SSL_CTX *context = builder->context;
    if (SSL_CTX_get_security_level(context) >= LEVEL_FOR_2048_BITS)
        return SSL_CTX_set_dh_auto(context, 1);
    EVP_PKEY *group = NULL;
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "DH", NULL);
    bool is_used = maker && EVP_PKEY_paramgen_init(maker) > 0 &&
                   EVP_PKEY_CTX_set_group_name(maker, "ffdhe2048") > 0 &&
                   EVP_PKEY_paramgen(maker, &group) > 0 && SSL_CTX_set0_tmp_dh_pkey(context, group);
    EVP_PKEY_CTX_free(maker);
    if (!is_used)
        EVP_PKEY_free(group);
    return is_used || fail_tls(builder->error, "cannot set up the group for DHE");
}

bool algorithms_use(struct tls_builder *builder)
{
    const struct tls_options *options = builder->options;
    use_versions(builder);
    algorithms_allow_ccm8(builder->context);
    SSL_CTX_set_options(builder->context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    /* A client that lists ChaCha20 first probably has no AES in hardware. With ssl_psk_file, that
     * preference could put a certificate's cipher before the PSK ciphers. */
    if (!options->ssl_psk_file)
        SSL_CTX_set_options(builder->context, SSL_OP_PRIORITIZE_CHACHA);
    return use_ciphers(builder) && (!options->ssl_psk_file || put_psk_ciphers_first(builder)) &&
           use_dh_group(builder) && use_suites(builder) &&
           use_list(builder, "ssl_groups", options->ssl_groups, SSL_CTRL_SET_GROUPS_LIST,
                    "X25519:P-256") &&
           use_list(builder, "ssl_signature_algorithms", options->ssl_signature_algorithms,
                    SSL_CTRL_SET_SIGALGS_LIST, "ECDSA+SHA256:rsa_pss_rsae_sha256");
}
