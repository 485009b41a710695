#include "echoprobe/net/target.h"

#include "lib/base/thread.h"

#include <netdb.h>
#include <stdio.h>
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
    else if (!uses_encryption(options) || client_tls_open(&target->tls, options, error))
        return target;
    target_free(target);
    return NULL;
}

/* It outlives the target if the resolver hangs, so whoever lets go of it last frees it. */
struct lookup {
    atomic_int holders;
    char name[HOST_SIZE];
    int family;
    bool takes_one_family;
    int result;
    struct address_list found;
};

static void release(struct lookup *lookup)
{
    if (lookup && --lookup->holders == 0)
        free(lookup);
}

void target_free(struct target *target)
{
    if (!target)
        return;
    client_tls_clear(&target->tls);
    release(target->lookup);
    free(target);
}

/* Silence over UDP, or on one port of many, is no sign to try the next address. */
static bool tries_one_address(const struct probe_options *options)
{
    return uses_datagrams(options) || ports_size(&options->ports) > 1 || options->blocked.count;
}

static const char *host_to_dial(const struct probe_options *options)
{
    return options->via.protocol ? options->via.host : options->host;
}

static void prepare(struct lookup *lookup, struct target *target)
{
    const struct probe_options *options = target->options;
    *lookup = (struct lookup){ .takes_one_family = tries_one_address(options) };
    if (options->ipv4 || options->ipv6)
        lookup->family = options->ipv4 ? AF_INET : AF_INET6;
    else if (options->source)
        lookup->family = address_is_ipv4(&target->source) ? AF_INET : AF_INET6;
    /* An IPv6 address may stand in brackets, which the resolver does not take. */
    struct address address;
    snprintf(lookup->name, sizeof lookup->name, "%s",
             address_parse(&address, host_to_dial(options)) ? IP_TEXT(&address)
                                                            : host_to_dial(options));
    target->looked_up_at = clock_now();
}

/* The list's count if it is not there. */
static size_t find(const struct address_list *list, const struct address *address)
{
    size_t i = 0;
    while (i < list->count && !address_same_ip(&list->items[i], address))
        i++;
    return i;
}

static void add_addresses(struct address_list *found, const struct addrinfo *list, int family)
{
    for (; list && found->count < TARGET_ADDRESSES_MAX; list = list->ai_next) {
        const struct address each = address_from_socket((union socket_address *)list->ai_addr);
        if ((family == AF_UNSPEC || list->ai_family == family) &&
            find(found, &each) == found->count)
            found->items[found->count++] = each;
    }
}

static void look_up(struct lookup *lookup)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_family = lookup->family };
    struct addrinfo *list;
    lookup->result = getaddrinfo(lookup->name, NULL, &hints, &list);
    if (lookup->result != 0)
        return;
    add_addresses(&lookup->found, list, lookup->takes_one_family ? AF_INET : AF_UNSPEC);
    if (lookup->found.count == 0)
        add_addresses(&lookup->found, list, AF_INET6);
    freeaddrinfo(list);
}

bool target_resolve(struct target *target)
{
    struct lookup lookup;
    prepare(&lookup, target);
    look_up(&lookup);
    target->addresses = lookup.found;
    return lookup.result == 0 ||
           problem_set(&target->unresolved, PROBLEM_CONNECT, "cannot resolve %s: %s%s",
                       host_to_dial(target->options), gai_strerror(lookup.result),
                       lookup.family ? "; -4, -6 or --source limits it to one family" : "");
}

static void *run_lookup(void *lookup)
{
    look_up(lookup);
    release(lookup);
    return NULL;
}

static void take_answer(struct target *target)
{
    const struct lookup *lookup = target->lookup;
    if (lookup->result == 0) {
        size_t index = find(&lookup->found, &target->addresses.items[target->preferred]);
        target->preferred = index < lookup->found.count ? index : 0;
        target->addresses = lookup->found;
    } else {
        target->failed_lookups++;
    }
    free(target->lookup);
    target->lookup = NULL;
}

void target_refresh(struct target *target)
{
    if (target->lookup && target->lookup->holders == 1)
        take_answer(target);
    if (target->lookup || clock_now() < target->looked_up_at + SECOND ||
        address_parse(&(struct address){ 0 }, host_to_dial(target->options)) ||
        !(target->lookup = malloc(sizeof *target->lookup)))
        return;
    prepare(target->lookup, target);
    target->lookup->holders = 2;
    pthread_t thread;
    if (thread_start(&thread, "lookup", NULL, run_lookup, target->lookup, &(struct error){ 0 })) {
        pthread_detach(thread);
    } else {
        target->lookup->result = EAI_AGAIN;
        take_answer(target);
    }
}

/* Turns stay within the family that has connected, since a name often has addresses of a family
 * that the client or the server lacks. A turn has no second try, which would hide a dead address.
 */
size_t target_choose(struct target *target, size_t *tries)
{
    const struct address_list *list = &target->addresses;
    *tries = tries_one_address(target->options) ? 1 : list->count;
    if (!target->takes_turns)
        return target->preferred;
    size_t index = target->turn++ % list->count;
    if (!target->has_connected)
        return index;
    *tries = 1;
    while (address_is_ipv4(&list->items[index]) != address_is_ipv4(&list->items[target->preferred]))
        index = target->turn++ % list->count;
    return index;
}

void target_note_connected(struct target *target, size_t index)
{
    if (target->has_connected && (target->takes_turns || target->preferred == index))
        return;
    target->preferred = index % target->addresses.count;
    target->has_connected = true;
}
