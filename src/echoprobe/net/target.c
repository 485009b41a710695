#include "echoprobe/net/target.h"

#include "lib/base/descriptors.h"
#include "lib/loop/polling.h"

#include <netdb.h>
#include <stdlib.h>

struct target *target_new(const struct probe_options *options, struct error *error)
{
    struct target *target = calloc(1, sizeof *target);
    if (!target) {
        fail_memory(error);
        return NULL;
    }
    target->options = options;
    target->port = options->ports.ranges[0].first;
    pattern_init(&target->pattern);
    if (options->source && !address_parse(&target->source, options->source))
        fail(error, "--source is \"%.80s\"; use an IP address of this machine", options->source);
    else if (!options->tls || client_tls_open(&target->tls, options, error))
        return target;
    target_free(target);
    return NULL;
}

void target_free(struct target *target)
{
    if (target)
        client_tls_clear(&target->tls);
    free(target);
}

static void add_addresses(struct target *target, const struct addrinfo *list, int family)
{
    for (; list && target->address_count < TARGET_ADDRESSES_MAX; list = list->ai_next)
        if (family == AF_UNSPEC || list->ai_family == family)
            target->addresses[target->address_count++] =
                address_from_socket((const union socket_address *)list->ai_addr);
}

bool target_resolve(struct target *target, struct problem *problem)
{
    const struct probe_options *options = target->options;
    struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    if (options->ipv4 || options->ipv6)
        hints.ai_family = options->ipv4 ? AF_INET : AF_INET6;
    else if (options->source)
        hints.ai_family = address_is_ipv4(&target->source) ? AF_INET : AF_INET6;

    /* An IPv6 address may stand in brackets, which the resolver does not take. */
    struct address address;
    const char *name = address_parse(&address, options->host) ? IP_TEXT(&address) : options->host;
    struct addrinfo *list;
    int result = getaddrinfo(name, NULL, &hints, &list);
    if (result != 0)
        return problem_set(problem, PROBLEM_CONNECT, "cannot resolve %s: %s%s", options->host,
                           gai_strerror(result),
                           hints.ai_family ? "; -4, -6 or --source limits it to one family" : "");
    /* Silence over UDP, or on one port of many, is no sign to try the next address. */
    bool takes_one = options->udp || ports_size(&options->ports) > 1;
    add_addresses(target, list, takes_one ? AF_INET : AF_UNSPEC);
    if (takes_one) {
        add_addresses(target, list, AF_INET6);
        target->address_count = 1;
    }
    freeaddrinfo(list);
    return true;
}

/* This is asked first, since libevent exits when a thread's base cannot get its descriptors. */
bool target_check_descriptors(long threads, long connections, struct problem *problem)
{
    enum { STANDARD_STREAMS = 3 };
    long needed = STANDARD_STREAMS + POLLING_BASE_DESCRIPTORS * threads + connections;
    return needed <= descriptors_limit() ||
           problem_set(problem, PROBLEM_CONNECT,
                       "%ld connections need %ld descriptors, but the limit is %ld; use fewer, or "
                       "raise the limit (ulimit -n)",
                       connections, needed, descriptors_limit());
}

const char *target_transport(const struct target *target)
{
    if (target->options->udp)
        return target->options->dtls ? "dtls" : "udp";
    return target->options->tls ? "tls" : "tcp";
}
