#include "probe/target.h"

#include "tls/error.h"

#include <netdb.h>
#include <openssl/ssl.h>
#include <stdlib.h>

static bool open_tls(struct target *target, struct error *error)
{
    const struct probe_options *options = target->options;
    SSL_CTX *context = target->tls = SSL_CTX_new(TLS_client_method());
    if (!context)
        return fail_tls(error, "cannot set up TLS");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_read_ahead(context, 1);
    if (options->mode == MODE_STREAM)
        SSL_CTX_set_default_read_buffer_len(context, PATTERN_SPAN);
    SSL_CTX_set_verify(context, options->insecure ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);

    if (options->ca && !SSL_CTX_load_verify_file(context, options->ca))
        return fail_tls(error, "--ca %s is not usable; give PEM certificates", options->ca);
    if (!options->ca && !options->insecure)
        SSL_CTX_set_default_verify_paths(context);
    if (!options->cert)
        return true;
    const char *key = options->key ? options->key : options->cert;
    if (!SSL_CTX_use_certificate_chain_file(context, options->cert))
        return fail_tls(error, "--cert %s is not usable; give a PEM chain", options->cert);
    return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) &&
            SSL_CTX_check_private_key(context)) ||
           fail_tls(error, "%s does not hold the key of --cert; name it with --key", key);
}

struct target *target_new(const struct probe_options *options, struct error *error)
{
    struct target *target = calloc(1, sizeof *target);
    if (!target) {
        fail_memory(error);
        return NULL;
    }
    target->options = options;
    pattern_init(&target->pattern);
    if (options->source && !address_parse(&target->source, options->source))
        fail(error, "--source is \"%.80s\"; use an IP address of this machine", options->source);
    else if (!options->tls || open_tls(target, error))
        return target;
    target_free(target);
    return NULL;
}

void target_free(struct target *target)
{
    if (target)
        SSL_CTX_free(target->tls);
    free(target);
}

static void add_addresses(struct target *target, const struct addrinfo *list, int family)
{
    for (; list && target->address_count < TARGET_ADDRESSES_MAX; list = list->ai_next) {
        if (family != AF_UNSPEC && list->ai_family != family)
            continue;
        struct address *address = &target->addresses[target->address_count++];
        *address = address_from_socket((const union socket_address *)list->ai_addr);
        address->port = (uint16_t)target->options->port;
    }
}

/* Without the brackets that an IPv6 address may stand in. */
static const char *bare_name(char text[static ADDRESS_TEXT_SIZE], const char *name)
{
    struct address address;
    return address_parse(&address, name) ? address_format_ip(text, &address) : name;
}

bool target_resolve(struct target *target, struct problem *problem)
{
    const struct probe_options *options = target->options;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    if (options->only_ipv4 || options->only_ipv6)
        hints.ai_family = options->only_ipv4 ? AF_INET : AF_INET6;
    else if (options->source)
        hints.ai_family = address_is_ipv4(&target->source) ? AF_INET : AF_INET6;

    struct addrinfo *list;
    int result =
        getaddrinfo(bare_name((char[ADDRESS_TEXT_SIZE]){ 0 }, options->host), NULL, &hints, &list);
    if (result != 0)
        return problem_set(problem, PROBLEM_CONNECT, "cannot resolve %.200s: %s", options->host,
                           gai_strerror(result));
    /* UDP gives no sign that would say to try the next address, so the likelier comes first. */
    add_addresses(target, list, options->udp ? AF_INET : AF_UNSPEC);
    if (options->udp)
        add_addresses(target, list, AF_INET6);
    freeaddrinfo(list);
    return true;
}

static bool expect_name(SSL *session, const char *name)
{
    return X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), name, 0) &&
           SSL_set_tlsext_host_name(session, name);
}

/* SNI may not carry an address, and a certificate's has no scope. */
static bool expect_address(SSL *session, char *ip)
{
    ip[strcspn(ip, "%")] = '\0';
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), ip);
}

SSL *target_new_session(const struct target *target, int fd)
{
    const char *name = target->options->sni ? target->options->sni : target->options->host;
    char ip[ADDRESS_TEXT_SIZE];
    bool is_ip = bare_name(ip, name) == ip;
    SSL *session = SSL_new(target->tls);
    if (session && SSL_set_fd(session, fd) &&
        (is_ip ? expect_address(session, ip) : expect_name(session, name))) {
        SSL_set_connect_state(session);
        return session;
    }
    SSL_free(session);
    return NULL;
}

const char *target_transport(const struct target *target)
{
    if (target->options->udp)
        return "udp";
    return target->tls ? "tls" : "tcp";
}
