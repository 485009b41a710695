#include "accept/binder.h"

#include <errno.h>
#include <string.h>

enum { FREE_PORT_TRIES = 32 };

struct binder {
    struct roster *roster;
    struct profile *profile;
    struct address tried;
};

static bool bind_address(struct binder *binder, struct address address)
{
    struct profile *profile = binder->profile;
    address.port = profile->port;
    binder->tried = address;
    struct endpoint *endpoint = endpoint_open(&address, (int)profile->settings->backlog);
    if (!endpoint)
        return false;
    profile->port = endpoint->address.port;
    return roster_add(binder->roster, endpoint, profile);
}

static bool bind_host(struct binder *binder, const struct address *host)
{
    if (bind_address(binder, *host))
        return true;
    bool lacks_ipv6 = !address_is_ipv4(host) && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL);
    if (!lacks_ipv6 || !binder->profile->settings->address.ipv6_is_optional)
        return false;
    struct address any_ipv4;
    address_parse(&any_ipv4, "0.0.0.0");
    return !address_is_wildcard(host) || bind_address(binder, any_ipv4);
}

static bool bind_hosts(struct binder *binder)
{
    const struct hosts *hosts = &binder->profile->settings->address;
    for (size_t i = 0; i < hosts->count; i++)
        if (!bind_host(binder, &hosts->addresses[i]))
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
    }
    return fail(error, "%s: cannot listen on %s: %s; %s", PLACE_OF(binder->profile->settings, key),
                ADDRESS_TEXT(&binder->tried), strerror(cause), remedy);
}

static bool bind_listener(struct binder *binder, struct error *error)
{
    size_t entries_before = binder->roster->entry_count;
    bool takes_any_port = binder->profile->port == 0;
    /* The free port that the first socket found may be taken for the second. */
    for (int tries = 1; !bind_hosts(binder); tries++) {
        if (!takes_any_port || errno != EADDRINUSE || tries == FREE_PORT_TRIES)
            return report(binder, errno, error);
        roster_truncate(binder->roster, entries_before);
        binder->profile->port = 0;
    }
    return true;
}

bool binder_bind(struct roster *roster, struct error *error)
{
    for (size_t i = 0; i < roster->profile_count; i++) {
        struct binder binder = { .roster = roster, .profile = roster->profiles[i] };
        if (!bind_listener(&binder, error))
            return false;
    }
    return roster_name_listeners(roster, error);
}
