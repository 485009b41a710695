#include "echod/listener/binder.h"

#include "echod/listener/listen_socket.h"
#include "echod/service/services.h"
#include "echod/settings/keys.h"
#include "echod/settings/rules.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

/* Of the listeners with the socket's port, one whose `address` allows it if there is one. */
static struct listener *find_listener(const struct listener_set *set,
                                      const struct listen_socket *socket)
{
    struct listener *found = NULL;
    for (size_t i = 0; i < set->listener_count; i++) {
        struct listener *listener = set->listeners[i];
        if (!listener_has_port(listener, socket->address.port) ||
            !protocols_meet(listener->protocol, socket->protocol))
            continue;
        found = listener;
        if (hosts_cover(&listener->settings->address, &socket->address))
            break;
    }
    return found;
}

static bool claim(struct listener_set *set, struct listen_socket *socket, struct error *error)
{
    const struct settings *settings = set->settings;
    const char *address = ADDRESS_TEXT(&socket->address);
    struct listener *listener = find_listener(set, socket);
    if (!listener && settings->listeners != &settings->top)
        return fail(error,
                    "%s: echod.socket listens on %s, which no entry of listeners has; add one, or "
                    "change echod.socket",
                    PLACE_OF(&settings->listeners[0], "port"), address);

    const struct listener_settings *wanted = listener ? listener->settings : &settings->top;
    if (!hosts_cover(&wanted->address, &socket->address))
        return fail(error,
                    "%s: echod.socket listens on %s, beyond address = \"%s\"; make the two agree",
                    PLACE_OF(wanted, "address"), address, wanted->address.text);
    if (listener && !address_is_wildcard(&socket->address) &&
        address_is_wildcard(&wanted->address.addresses[0]))
        log_warning("echod.socket is narrower than the settings; serving only that",
                    field_text("address", address));
    if (!listener) {
        log_warning("echod.socket has another port than the settings; serving both",
                    field_text("address", address),
                    ports_size(&wanted->port) > 1
                        ? field_text("port", PORTS_TEXT(&wanted->port))
                        : field_number("port", wanted->port.ranges->first));
        listener = listener_set_add_passed_port(set, socket, error);
    }
    /* The settings were checked for their own protocol, which need not have been UDP. */
    if (listener && listener->dtls && !rules_check_dtls(wanted, error))
        return false;
    if (listener && socket->protocol == PROTOCOL_UDP &&
        service_amplifies(listener->service, &wanted->faults) && wanted->allow.networks.count == 0)
        return fail(error,
                    "%s: echod.socket passes UDP on %s, where %s needs allow to list its clients",
                    PLACE_OF(wanted, "service"), address, listener->service->name);
    return listener &&
           (listener_set_add(set, listen_socket_retain(socket), listener) || fail_memory(error));
}

bool binder_claim_activated(struct listener_set *set, const struct listener_set *held,
                            struct error *error)
{
    for (size_t i = 0; i < held->entry_count; i++)
        if (held->entries[i].socket->is_activated && !claim(set, held->entries[i].socket, error))
            return false;
    return true;
}

enum { FREE_PORT_TRIES = 32 };

#define RETIREMENT_PAUSE (10 * MILLISECOND)

struct binder {
    struct listener_set *set;
    const struct listener_set *held;
    struct listener *listener;
    enum protocol protocol;
    struct address tried;
};

/* The next entry of the set whose socket would take traffic for the address. */
static const struct listener_entry *next_overlapping(const struct listener_set *set,
                                                     enum protocol protocol,
                                                     const struct address *address,
                                                     const struct listener_entry *each)
{
    while ((each = listener_set_next_on_port(set, protocol, address->port, each)))
        if (address_overlaps(&each->socket->address, address))
            break;
    return each;
}

/* How many more sockets the listener needs on this address. None if systemd passed one. */
static long count_missing(const struct binder *binder, const struct address *address)
{
    long missing = binder->protocol == PROTOCOL_UDP ? binder->listener->settings->udp_sockets : 1;
    for (const struct listener_entry *each = NULL;
         (each = next_overlapping(binder->set, binder->protocol, address, each));)
        if (each->listener == binder->listener)
            missing = each->socket->is_activated ? 0 : missing - 1;
    return missing;
}

static bool is_unclaimed(const struct listen_socket *held, const struct listener_set *set)
{
    return held->claimed_by != set && !held->is_activated;
}

static bool is_covered_by_held(const struct binder *binder, const struct address *address)
{
    for (const struct listener_entry *each = NULL;
         (each = next_overlapping(binder->held, binder->protocol, address, each));)
        if (!each->socket->is_activated && address_covers(&each->socket->address, address))
            return true;
    return false;
}

static struct listen_socket *find_held(const struct binder *binder, const struct address *address)
{
    for (const struct listener_entry *each = NULL;
         (each = next_overlapping(binder->held, binder->protocol, address, each));)
        if (is_unclaimed(each->socket, binder->set) &&
            address_same_ip(&each->socket->address, address))
            return listen_socket_retain(each->socket);
    return NULL;
}

/* Sets or clears SO_REUSEPORT on the old sockets that overlap the address and are about to close.
 * Returns whether there are any. */
static bool share_held(const struct listener_set *set, const struct listener_set *held,
                       enum protocol protocol, const struct address *address, bool shares)
{
    bool has_any = false;
    for (const struct listener_entry *each = NULL;
         (each = next_overlapping(held, protocol, address, each));) {
        if (is_unclaimed(each->socket, set)) {
            listen_socket_share_port(each->socket, shares);
            has_any = true;
        }
    }
    return has_any;
}

/* Sets or clears SO_REUSEPORT on the old sockets that overlap the address, and on this listener's
 * udp_sockets so far. The first of those was bound without it, so that the bind fails if another
 * daemon has the port. */
static bool share_port(const struct binder *binder, const struct address *address, bool shares)
{
    bool has_any = share_held(binder->set, binder->held, binder->protocol, address, shares);
    for (const struct listener_entry *each = NULL;
         (each = next_overlapping(binder->set, binder->protocol, address, each));) {
        if (each->listener == binder->listener) {
            listen_socket_share_port(each->socket, shares);
            has_any = true;
        }
    }
    return has_any;
}

/* When a reload changes the address, as from "*" to "127.0.0.1", the new socket is bound beside the
 * old one, so that no client is refused. */
static struct listen_socket *open_socket(const struct binder *binder, const struct address *address)
{
    const struct listener_settings *settings = binder->listener->settings;
    const struct listen_options options = {
        .protocol = binder->protocol,
        .backlog = (int)settings->backlog,
        .buffer_size = settings->socket_buffer,
        .freebind = settings->freebind && !settings->address.ipv6_is_optional,
        .shares_port = share_port(binder, address, true),
        .replaces = binder->protocol == PROTOCOL_UDP && is_covered_by_held(binder, address),
    };
    struct listen_socket *socket = listen_socket_open(address, &options);
    share_port(binder, address, false);
    return socket;
}

static bool bind_port(struct binder *binder, struct address address)
{
    binder->tried = address;
    for (long missing = count_missing(binder, &address); missing > 0; missing--) {
        struct listen_socket *socket = find_held(binder, &address);
        if (!socket)
            socket = open_socket(binder, &address);
        if (!socket)
            return false;
        if (address.port == 0)
            address.port = binder->listener->sole_port = socket->address.port;
        if (!listener_set_add(binder->set, socket, binder->listener))
            return false;
    }
    return true;
}

static bool bind_address(struct binder *binder, struct address address)
{
    const struct ports *ports = &binder->listener->settings->port;
    for (size_t i = 0; i < ports->count; i++) {
        for (unsigned port = ports->ranges[i].first; port <= ports->ranges[i].last; port++) {
            address.port = port ? (uint16_t)port : binder->listener->sole_port;
            if (!bind_port(binder, address))
                return false;
        }
    }
    return true;
}

/* It skips a missing IPv6 if it may. */
static bool bind_each_host(struct binder *binder)
{
    const struct hosts *hosts = &binder->listener->settings->address;
    struct address any_ipv4;
    address_parse(&any_ipv4, "0.0.0.0");
    for (const struct address *host = hosts->addresses; host < hosts->addresses + hosts->count;
         host++) {
        if (bind_address(binder, *host))
            continue;
        bool lacks_ipv6 =
            !address_is_ipv4(host) && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL);
        if (!lacks_ipv6 || !hosts->ipv6_is_optional ||
            (address_is_wildcard(host) && !bind_address(binder, any_ipv4)))
            return false;
    }
    return true;
}

static bool bind_sockets(struct binder *binder)
{
    const struct listener *listener = binder->listener;
    for (binder->protocol = PROTOCOL_TCP; binder->protocol < PROTOCOL_BOTH; binder->protocol++)
        if (protocols_meet(listener->protocol, binder->protocol) && !bind_each_host(binder))
            return false;
    return true;
}

static bool report(const struct binder *binder, int cause, struct error *error)
{
    const struct listener_settings *settings = binder->listener->settings;
    const struct ports *ports = &settings->port;
    bool is_http = settings == &settings->owner->http;
    char advice[ERROR_LINE_SIZE];
    const char *key = is_http ? "metrics_port" : "port";
    const char *remedy = "check address and port";
    if (cause == EADDRINUSE) {
        remedy = "stop the program that holds it, or choose another port";
    } else if (cause == EACCES) {
        remedy = "a port below 1024 needs root or CAP_NET_BIND_SERVICE";
    } else if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT) {
        key = is_http ? "metrics_address" : "address";
        remedy = "use an address of this machine, or \"*\"; for one that comes later, set freebind "
                 "= true";
    } else if (cause == EMFILE && ports_size(ports) > 1) {
        snprintf(advice, sizeof advice,
                 "the sockets of port = \"%s\" are bound before any old ones close, so stop echod "
                 "first, or raise the descriptor limit (ulimit -n, LimitNOFILE=)",
                 PORTS_TEXT(ports));
        remedy = advice;
    } else if (cause == EMFILE) {
        remedy = "raise the descriptor limit, or use fewer listeners";
    } else if (error_is_shortage(cause)) {
        remedy = "give echod more of the machine, or use fewer listeners";
    }
    return fail(error, "%s: cannot listen on %s%s%s: %s; %s", PLACE_OF(settings, key),
                ADDRESS_TEXT(&binder->tried), binder->protocol == PROTOCOL_UDP ? " (UDP)" : "",
                is_http ? " (metrics_address and metrics_port)" : "", strerror(cause), remedy);
}

static bool is_port_wanted(const struct listener_set *set, uint16_t port)
{
    for (size_t i = 0; i < set->listener_count; i++)
        if (listener_has_port(set->listeners[i], port))
            return true;
    return false;
}

/* The port that a listener with port = 0 had: by its name or, without one, by its order. */
static uint16_t find_former_port(const struct binder *binder)
{
    const char *name = binder->listener->settings->name;
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        const struct listener_entry *entry = &binder->held->entries[i];
        if (entry->has_any_port && is_unclaimed(entry->socket, binder->set) &&
            strcmp(entry->given_name, name ? name : "") == 0 &&
            !is_port_wanted(binder->set, entry->socket->address.port))
            return entry->socket->address.port;
    }
    return 0;
}

static bool bind_listener(struct binder *binder, struct error *error)
{
    struct listener *listener = binder->listener;
    bool is_any = ports_are_any(&listener->settings->port);
    if (is_any)
        listener->sole_port = find_former_port(binder);
    size_t entries_before = binder->set->entry_count;
    bool takes_any_port = is_any && listener->sole_port == 0;
    /* The free port that the first socket found may be taken for the second. */
    for (int tries = 1; !bind_sockets(binder); tries++) {
        if (!takes_any_port || errno != EADDRINUSE || tries == FREE_PORT_TRIES)
            return report(binder, errno, error);
        listener_set_truncate(binder->set, entries_before);
        listener->sole_port = 0;
    }
    return true;
}

bool binder_bind(struct listener_set *set, const struct listener_set *held, struct error *error)
{
    for (size_t i = 0; i < set->listener_count; i++) {
        struct binder binder = { .set = set, .held = held, .listener = set->listeners[i] };
        if (!binder.listener->is_passed_port && !bind_listener(&binder, error))
            return false;
    }
    return true;
}

/* Closing a socket resets the handshakes that are under way, so those get a moment to end. */
static void retire_unused(const struct listener_set *set, const struct listener_set *held)
{
    bool any_retires = false;
    for (size_t i = 0; i < held->entry_count; i++) {
        const struct listen_socket *socket = held->entries[i].socket;
        /* No device has this index, so new clients go to an overlapping socket or are refused. */
        if (socket->protocol == PROTOCOL_TCP && is_unclaimed(socket, set))
            any_retires |= socket_set(socket->fd, SOL_SOCKET, SO_BINDTOIFINDEX, INT_MAX);
    }
    if (any_retires)
        clock_sleep(RETIREMENT_PAUSE);
}

static void commit_socket(const struct listener_set *set, const struct listener_entry *entry,
                          const struct listener_set *held)
{
    struct listen_socket *socket = entry->socket;
    const struct listener_settings *settings = entry->listener->settings;
    listener_entry_size_buffers(entry);
    bool was_grouped = socket->is_grouped;
    socket->is_grouped = socket->protocol == PROTOCOL_UDP && settings->udp_sockets > 1;
    bool is_beside_held = share_held(set, held, socket->protocol, &socket->address, true);
    if (is_beside_held || socket->is_grouped != was_grouped)
        listen_socket_share_port(socket, is_beside_held);
    if (!listen_socket_listen(socket, (int)settings->backlog))
        log_error("cannot listen", field_address("address", &socket->address), field_errno());
    if (is_beside_held)
        listen_socket_share_port(socket, false);
    share_held(set, held, socket->protocol, &socket->address, false);
}

void binder_commit(const struct listener_set *set, const struct listener_set *held)
{
    for (size_t i = 0; i < set->entry_count; i++) {
        const struct listener_entry *entry = &set->entries[i];
        const struct listener_settings *settings = entry->listener->settings;
        commit_socket(set, entry, held);
        /* A listener's sockets share their settings, so checking the first is enough. */
        if (i == 0 || entry->listener != entry[-1].listener) {
            socket_buffer_check(entry->socket->fd, settings->socket_buffer, entry->listener->name);
            listen_socket_warn_of_address(entry->socket);
        }
    }
    retire_unused(set, held);
}
