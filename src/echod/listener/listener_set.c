#include "echod/listener/listener_set.h"

#include "echod/settings/keys.h"
#include "lib/base/log.h"
#include "lib/tls/context.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

static bool is_name_shared(struct listener *const *listeners, size_t count,
                           const struct listener *listener)
{
    for (size_t i = 0; i < count; i++)
        if (listeners[i] != listener && strcmp(listeners[i]->name, listener->name) == 0)
            return true;
    return false;
}

static void name_listener(struct listener *listener, bool with_address)
{
    const struct listener_settings *settings = listener->settings;
    const struct ports sole = { &(struct port_range){ listener->sole_port, listener->sole_port },
                                1 };
    if (settings->name && !listener->is_passed_port)
        snprintf(listener->name, sizeof listener->name, "%s", settings->name);
    else
        snprintf(listener->name, sizeof listener->name, "%s-%s%s%s",
                 protocol_names[listener->protocol],
                 PORTS_TEXT(listener->sole_port ? &sole : &settings->port), with_address ? "-" : "",
                 with_address ? settings->address.text : "");
}

/* Once the ports are known. */
static bool naming_assign(struct listener *const *listeners, size_t count, struct error *error)
{
    bool *needs_address = calloc(count, sizeof *needs_address);
    if (!needs_address)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        name_listener(listeners[i], false);
    for (size_t i = 0; i < count; i++)
        needs_address[i] = is_name_shared(listeners, count, listeners[i]);
    for (size_t i = 0; i < count; i++)
        name_listener(listeners[i], needs_address[i]);

    bool are_unique = true;
    for (size_t i = 0; i < count && are_unique; i++) {
        const struct listener *listener = listeners[i];
        if (needs_address[i] && is_name_shared(listeners, count, listener))
            are_unique = fail(error, "%s: two listeners have the name \"%s\"; change one",
                              PLACE_OF(listener->settings, "name"), listener->name);
    }
    free(needs_address);
    return are_unique;
}

static const char *const private_blocks[] = {
    "127.0.0.0/8",    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10",
    "169.254.0.0/16", "::1",        "fc00::/7",      "fe80::/10",
};

static struct address address_of(const struct sockaddr *native)
{
    return address_from_socket((const union socket_address *)native);
}

/* Counted in the 128 bits of the mapped form. */
static int prefix_of(const struct sockaddr *netmask)
{
    const struct address mask = address_of(netmask);
    int prefix = CHAR_BIT * sizeof mask.ip;
    for (size_t i = netmask->sa_family == AF_INET ? 3 : 0; i < COUNT_OF(mask.ip.s6_addr32); i++)
        prefix -= __builtin_popcount(~mask.ip.s6_addr32[i]);
    return prefix;
}

static void add_subnet(struct networks *networks, const struct sockaddr *member,
                       const struct sockaddr *netmask)
{
    if (!member || !netmask || (member->sa_family != AF_INET && member->sa_family != AF_INET6))
        return;
    const struct address address = address_of(member);
    network_around(&networks->blocks[networks->count++], &address, prefix_of(netmask));
}

/* As the interfaces are now. The caller frees the result's `blocks`. */
static bool local_networks_read(struct networks *networks, struct error *error)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0) {
        if (error_is_shortage(errno))
            return fail_errno(error, "cannot list this machine's subnets");
        log_warning("cannot list the local subnets; set allow", field_errno());
    }
    size_t most = COUNT_OF(private_blocks);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        most += 2;
    *networks = (struct networks){ .blocks = calloc(most, sizeof(struct network)) };
    if (networks->blocks) {
        for (size_t i = 0; i < COUNT_OF(private_blocks); i++)
            network_parse(&networks->blocks[networks->count++], private_blocks[i],
                          &(struct address){ 0 });
        for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
            add_subnet(networks, each->ifa_addr, each->ifa_netmask);
            /* The far end of a tunnel may lie outside the subnet of the near one. */
            if (each->ifa_flags & IFF_POINTOPOINT)
                add_subnet(networks, each->ifa_dstaddr, each->ifa_netmask);
        }
        networks_index(networks);
    }
    if (interfaces)
        freeifaddrs(interfaces);
    return networks->blocks || fail_memory(error);
}

#define UNLISTED_NAME "unlisted"

static struct listener *add_listener(struct listener_set *set,
                                     const struct listener_settings *settings,
                                     enum protocol protocol, struct keyring *keyring,
                                     struct error *error)
{
    struct listener **listeners =
        reallocarray(set->listeners, set->listener_count + 1, sizeof(struct listener *));
    if (!listeners) {
        fail_memory(error);
        return NULL;
    }
    set->listeners = listeners;
    struct listener *listener =
        listener_new(settings, protocol, keyring, listeners, set->listener_count, error);
    if (listener)
        listeners[set->listener_count++] = listener;
    return listener;
}

static struct listener_set *make_set(struct settings *settings,
                                     const struct listener_settings *listeners, size_t count,
                                     struct keyring *keyring, struct error *error)
{
    struct listener_set *set = malloc(sizeof *set);
    if (!set) {
        fail_memory(error);
        return NULL;
    }
    *set = (struct listener_set){ .settings = settings_retain(settings), .keyring = keyring };
    for (size_t i = 0; i < count; i++)
        add_listener(set, &listeners[i], listeners[i].protocol, keyring, error);
    if (set->listener_count == count)
        return set;
    listener_set_free(set);
    return NULL;
}

struct listener_set *listener_set_new(struct settings *settings, struct keyring *keyring,
                                      struct error *error)
{
    return make_set(settings, settings->listeners, settings->listener_count, keyring, error);
}

struct listener_set *listener_set_new_for_http(struct settings *settings, struct error *error)
{
    return make_set(settings, &settings->http, settings->metrics_port != NO_NUMBER, NULL, error);
}

void listener_set_free(struct listener_set *set)
{
    if (!set)
        return;
    listener_set_truncate(set, 0);
    for (size_t i = 0; i < set->listener_count; i++)
        listener_release(set->listeners[i]);
    settings_release(set->settings);
    free(set->listeners);
    free(set->entries);
    free(set->local_networks.blocks);
    free(set);
}

void listener_set_forget_tls_sessions(const struct listener_set *set)
{
    for (size_t i = 0; i < set->listener_count; i++) {
        tls_context_forget_sessions(set->listeners[i]->tls);
        tls_context_forget_sessions(set->listeners[i]->dtls);
    }
}

static bool make_room_for_entry(struct listener_set *set)
{
    if (set->entry_count < set->entry_capacity)
        return true;
    size_t capacity = 2 * set->entry_capacity + 1;
    struct listener_entry *entries = reallocarray(set->entries, capacity, sizeof *entries);
    if (entries) {
        set->entries = entries;
        set->entry_capacity = capacity;
    }
    return entries;
}

struct listener_entry *listener_set_add(struct listener_set *set, struct listen_socket *socket,
                                        struct listener *listener)
{
    struct watch *watches =
        calloc(listener ? (size_t)set->settings->boss_threads : 1, sizeof *watches);
    if (!watches || !make_room_for_entry(set)) {
        free(watches);
        listen_socket_release(socket);
        return NULL;
    }
    size_t *bucket = &set->buckets[socket->address.port % PORT_BUCKETS];
    struct listener_entry *entry = &set->entries[set->entry_count++];
    *entry = (struct listener_entry){
        .socket = socket, .listener = listener, .watches = watches, .next_in_bucket = *bucket
    };
    *bucket = set->entry_count;
    socket->claimed_by = set;
    if (listener && ports_are_any(&listener->settings->port) && !listener->is_passed_port) {
        const char *name = listener->settings->name;
        entry->has_any_port = true;
        snprintf(entry->given_name, sizeof entry->given_name, "%s", name ? name : "");
    }
    return entry;
}

struct listener *listener_set_add_passed_port(struct listener_set *set,
                                              const struct listen_socket *socket,
                                              struct error *error)
{
    struct listener *listener =
        add_listener(set, &set->settings->top, socket->protocol, set->keyring, error);
    if (listener) {
        listener->sole_port = socket->address.port;
        listener->is_passed_port = true;
    }
    return listener;
}

struct listener *listener_set_unlisted(struct listener_set *set, struct counter_registry *registry)
{
    struct listener *listener = listener_set_find_by_name(set, UNLISTED_NAME);
    if (listener)
        return listener;
    listener = add_listener(set, &set->settings->top, set->settings->top.protocol, NULL,
                            &(struct error){ 0 });
    if (!listener)
        return NULL;
    listener->counters = counter_registry_use(registry, UNLISTED_NAME);
    if (!listener->counters) {
        listener_release(set->listeners[--set->listener_count]);
        return NULL;
    }
    snprintf(listener->name, sizeof listener->name, UNLISTED_NAME);
    return listener;
}

struct listener *listener_set_find_by_name(const struct listener_set *set, const char *name)
{
    for (size_t i = 0; i < set->listener_count; i++)
        if (strcmp(set->listeners[i]->name, name) == 0)
            return set->listeners[i];
    return NULL;
}

struct listener *listener_set_find_by_socket(const struct listener_set *set, int fd)
{
    struct address local;
    if (!address_of_socket(&local, fd))
        return NULL;
    for (const struct listener_entry *each = NULL;
         (each = listener_set_next_on_port(set, PROTOCOL_TCP, local.port, each));)
        if (address_covers(&each->socket->address, &local))
            return each->listener;
    return NULL;
}

void listener_set_truncate(struct listener_set *set, size_t count)
{
    while (set->entry_count > count) {
        struct listener_entry *entry = &set->entries[--set->entry_count];
        set->buckets[entry->socket->address.port % PORT_BUCKETS] = entry->next_in_bucket;
        if (entry->socket->claimed_by == set)
            entry->socket->claimed_by = NULL;
        listen_socket_release(entry->socket);
        free(entry->watches);
    }
}

void watch_assign(struct watch *watch, const struct listener_entry *entry, struct event_base *base,
                  event_callback_fn callback, void *watcher)
{
    *watch = (struct watch){ .watcher = watcher, .entry = entry };
    event_assign(&watch->event, base, entry->socket->fd, EV_READ | EV_PERSIST, callback, watch);
}

bool listener_set_finish(struct listener_set *set, struct counter_registry *registry,
                         struct error *error)
{
    for (size_t i = 0; i < set->entry_count; i++)
        set->has_udp |= set->entries[i].socket->protocol == PROTOCOL_UDP;
    if ((set->has_udp && !local_networks_read(&set->local_networks, error)) ||
        !naming_assign(set->listeners, set->listener_count, error))
        return false;
    counter_registry_prune(registry);
    for (size_t i = 0; i < set->listener_count; i++) {
        set->listeners[i]->counters = counter_registry_use(registry, set->listeners[i]->name);
        if (!set->listeners[i]->counters)
            return fail_memory(error);
    }
    return true;
}

const struct listener_entry *listener_set_next_on_port(const struct listener_set *set,
                                                       enum protocol protocol, uint16_t port,
                                                       const struct listener_entry *previous)
{
    size_t link = previous ? previous->next_in_bucket : set->buckets[port % PORT_BUCKETS];
    for (; link; link = set->entries[link - 1].next_in_bucket) {
        const struct listen_socket *socket = set->entries[link - 1].socket;
        if (socket->protocol == protocol && socket->address.port == port)
            return &set->entries[link - 1];
    }
    return NULL;
}

const struct listener_entry *listener_set_find_socket(const struct listener_set *set,
                                                      const struct listen_socket *socket)
{
    const struct listener_entry *each = NULL;
    while (set &&
           (each = listener_set_next_on_port(set, socket->protocol, socket->address.port, each)) &&
           each->socket != socket)
        continue;
    return each;
}

bool listener_set_drops(const struct listener_set *set, const struct listen_socket *socket)
{
    return !socket->is_activated && !listener_set_find_socket(set, socket);
}

size_t listener_set_count_wanted(const struct listener_set *set, const struct listener **largest)
{
    size_t total = 0;
    size_t most = 0;
    for (size_t i = 0; i < set->listener_count; i++) {
        const struct listener *listener = set->listeners[i];
        const struct listener_settings *settings = listener->settings;
        size_t on_each_port =
            protocols_meet(listener->protocol, PROTOCOL_TCP) +
            (protocols_meet(listener->protocol, PROTOCOL_UDP) ? (size_t)settings->udp_sockets : 0);
        size_t count = listener->is_passed_port
                           ? 1
                           : ports_size(&settings->port) * settings->address.count * on_each_port;
        total += count;
        if (count > most) {
            most = count;
            *largest = listener;
        }
    }
    return total;
}

void listener_entry_size_buffers(const struct listener_entry *entry)
{
    const struct fault_settings *faults = listener_faults(entry->listener);
    bool reads_slowly = faults->read_rate_limit ||
                        (faults_have_ending(faults) && faults->close_with == CLOSE_WITH_STALL);
    long size = entry->listener->settings->socket_buffer;
    listen_socket_size_buffers(entry->socket, size);
    if (reads_slowly && !size && entry->socket->protocol == PROTOCOL_TCP)
        listen_socket_narrow(entry->socket);
}
