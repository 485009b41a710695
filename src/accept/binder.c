#include "accept/binder.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/socket.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <time.h>

enum { FREE_PORT_TRIES = 32 };

#define RETIREMENT_PAUSE (10 * MILLISECOND)

struct binder {
    struct roster *roster;
    const struct roster *held;
    struct profile *profile;
    enum protocol protocol;
    struct address tried;
};

static bool overlaps(const struct binder *binder, const struct endpoint *endpoint,
                     const struct address *address)
{
    return endpoint->protocol == binder->protocol && endpoint->address.port == address->port &&
           address_overlaps(&endpoint->address, address);
}

static bool is_served(const struct binder *binder, const struct address *address)
{
    for (size_t i = 0; i < binder->roster->entry_count; i++) {
        const struct roster_entry *entry = &binder->roster->entries[i];
        if (entry->profile == binder->profile && overlaps(binder, entry->endpoint, address))
            return true;
    }
    return false;
}

static struct endpoint *find_held(const struct binder *binder, const struct address *address)
{
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        struct endpoint *endpoint = binder->held->entries[i].endpoint;
        if (endpoint_is_spare(endpoint) && overlaps(binder, endpoint, address) &&
            address_same_ip(&endpoint->address, address))
            return endpoint_retain(endpoint);
    }
    return NULL;
}

static bool share_held(const struct binder *binder, const struct address *address, bool shares)
{
    bool any_overlaps = false;
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        const struct endpoint *endpoint = binder->held->entries[i].endpoint;
        if (endpoint_is_spare(endpoint) && overlaps(binder, endpoint, address)) {
            endpoint_share_port(endpoint, shares);
            any_overlaps = true;
        }
    }
    return any_overlaps;
}

/* From "*" to "127.0.0.1", the new socket is bound beside the old, so that none is refused. */
static struct endpoint *open_beside_held(const struct binder *binder, const struct address *address)
{
    struct endpoint *endpoint =
        endpoint_open(address, binder->protocol, (int)binder->profile->settings->backlog,
                      share_held(binder, address, true));
    int cause = errno;
    share_held(binder, address, false);
    errno = cause;
    return endpoint;
}

static bool bind_address(void *context, struct address address)
{
    struct binder *binder = context;
    struct profile *profile = binder->profile;
    address.port = profile->port;
    binder->tried = address;
    if (is_served(binder, &address))
        return true;
    struct endpoint *endpoint = find_held(binder, &address);
    if (!endpoint)
        endpoint = open_beside_held(binder, &address);
    if (!endpoint)
        return false;
    profile->port = endpoint->address.port;
    return roster_add(binder->roster, endpoint, profile);
}

bool binder_each_host(const struct hosts *hosts, bool (*bind)(void *context, struct address),
                      void *context)
{
    struct address any_ipv4;
    address_parse(&any_ipv4, "0.0.0.0");
    for (const struct address *host = hosts->addresses; host < hosts->addresses + hosts->count;
         host++) {
        if (bind(context, *host))
            continue;
        bool lacks_ipv6 =
            !address_is_ipv4(host) && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL);
        if (!lacks_ipv6 || !hosts->ipv6_is_optional ||
            (address_is_wildcard(host) && !bind(context, any_ipv4)))
            return false;
    }
    return true;
}

static bool bind_sockets(struct binder *binder)
{
    const struct profile *profile = binder->profile;
    for (binder->protocol = PROTOCOL_TCP; binder->protocol < PROTOCOL_BOTH; binder->protocol++)
        if (protocols_meet(profile->protocol, binder->protocol) &&
            !binder_each_host(&profile->settings->address, bind_address, binder))
            return false;
    return true;
}

static bool report(const struct binder *binder, int cause, struct error *error)
{
    const char *key = "port";
    const char *remedy = "check address and port";
    if (cause == EADDRINUSE) {
        remedy = "stop the program that holds it, or choose another port";
    } else if (cause == EACCES) {
        remedy = "a port below 1024 needs root or CAP_NET_BIND_SERVICE";
    } else if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT) {
        key = "address";
        remedy = "use an address of this machine, or \"*\"";
    } else if (cause == EMFILE) {
        remedy = "raise the descriptor limit, or use fewer listeners";
    } else if (error_is_shortage(cause)) {
        remedy = "give echod more of the machine, or use fewer listeners";
    }
    return fail(error, "%s: cannot listen on %s%s: %s; %s",
                PLACE_OF(binder->profile->settings, key), ADDRESS_TEXT(&binder->tried),
                binder->protocol == PROTOCOL_UDP ? " (UDP)" : "", strerror(cause), remedy);
}

static bool is_port_wanted(const struct roster *roster, uint16_t port)
{
    for (size_t i = 0; i < roster->profile_count; i++)
        if (roster->profiles[i]->port == port)
            return true;
    return false;
}

/* The port that a listener with port = 0 had: by its name or, without one, by its order. */
static uint16_t find_former_port(const struct binder *binder)
{
    const char *name = binder->profile->settings->name;
    for (size_t i = 0; i < binder->held->entry_count; i++) {
        const struct roster_entry *entry = &binder->held->entries[i];
        if (entry->has_any_port && endpoint_is_spare(entry->endpoint) &&
            strcmp(entry->given_name, name ? name : "") == 0 &&
            !is_port_wanted(binder->roster, entry->endpoint->address.port))
            return entry->endpoint->address.port;
    }
    return 0;
}

static bool bind_listener(struct binder *binder, struct error *error)
{
    struct profile *profile = binder->profile;
    if (profile->port == 0)
        profile->port = find_former_port(binder);
    size_t entries_before = binder->roster->entry_count;
    bool takes_any_port = profile->port == 0;
    /* The free port that the first socket found may be taken for the second. */
    for (int tries = 1; !bind_sockets(binder); tries++) {
        if (!takes_any_port || errno != EADDRINUSE || tries == FREE_PORT_TRIES)
            return report(binder, errno, error);
        roster_truncate(binder->roster, entries_before);
        profile->port = 0;
    }
    return true;
}

bool binder_bind(struct roster *roster, const struct roster *held, struct error *error)
{
    for (size_t i = 0; i < roster->profile_count; i++) {
        struct binder binder = { .roster = roster, .held = held, .profile = roster->profiles[i] };
        if (!binder.profile->is_passed_port && !bind_listener(&binder, error))
            return false;
    }
    return true;
}

/* Closing a socket resets the handshakes that are under way, so those get a moment to end. */
static void retire_unused(const struct roster *held)
{
    bool any_retires = false;
    for (size_t i = 0; i < held->entry_count; i++) {
        const struct endpoint *endpoint = held->entries[i].endpoint;
        /* No device has this index, so new clients go to an overlapping socket or are refused. */
        if (endpoint_is_spare(endpoint))
            any_retires |= socket_set(endpoint->fd, SOL_SOCKET, SO_BINDTOIFINDEX, INT_MAX);
    }
    if (any_retires)
        nanosleep(&(struct timespec){ .tv_nsec = RETIREMENT_PAUSE }, NULL);
}

void binder_commit(const struct roster *roster, const struct roster *held)
{
    for (size_t i = 0; i < roster->entry_count; i++) {
        const struct endpoint *endpoint = roster->entries[i].endpoint;
        const struct binder binder = { .held = held, .protocol = endpoint->protocol };
        endpoint_share_port(endpoint, share_held(&binder, &endpoint->address, true));
        if (!endpoint_listen(endpoint, (int)roster->entries[i].profile->settings->backlog))
            log_error("cannot listen address=%s cause=\"%m\"", ADDRESS_TEXT(&endpoint->address));
        endpoint_share_port(endpoint, false);
        share_held(&binder, &endpoint->address, false);
    }
    retire_unused(held);
}
