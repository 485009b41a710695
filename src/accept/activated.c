#include "accept/binder.h"

#include "base/log.h"

static bool is_within(const struct address *address, const struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (address_covers(&hosts->addresses[i], address))
            return true;
    return false;
}

/* Of the listeners with the socket's port, one whose `address` allows it if there is one. */
static struct profile *find_listener(const struct roster *roster, const struct endpoint *endpoint)
{
    struct profile *found = NULL;
    for (size_t i = 0; i < roster->profile_count; i++) {
        struct profile *profile = roster->profiles[i];
        if (profile->port != endpoint->address.port ||
            !protocols_meet(profile->protocol, endpoint->protocol))
            continue;
        found = profile;
        if (is_within(&endpoint->address, &profile->settings->address))
            break;
    }
    return found;
}

static bool claim(struct roster *roster, struct endpoint *endpoint, struct error *error)
{
    const struct settings *settings = roster->settings;
    const char *address = ADDRESS_TEXT(&endpoint->address);
    struct profile *profile = find_listener(roster, endpoint);
    if (!profile && settings->listeners != &settings->top)
        return fail(error,
                    "%s: echod.socket listens on %s, which no entry of listeners has; add one, or "
                    "change echod.socket",
                    PLACE_OF(&settings->listeners[0], "port"), address);

    const struct listener_settings *listener = profile ? profile->settings : &settings->top;
    if (!is_within(&endpoint->address, &listener->address))
        return fail(error,
                    "%s: echod.socket listens on %s, beyond address = \"%s\"; make the two agree",
                    PLACE_OF(listener, "address"), address, listener->address.text);
    if (profile && !address_is_wildcard(&endpoint->address) &&
        address_is_wildcard(&listener->address.addresses[0]))
        log_warning("echod.socket is narrower than the settings; serving only that address=%s",
                    address);
    if (!profile) {
        log_warning("echod.socket has another port than the settings; serving both address=%s "
                    "port=%ld",
                    address, listener->port);
        profile = roster_add_passed_port(roster, endpoint, error);
    }
    return profile &&
           (roster_add(roster, endpoint_retain(endpoint), profile) || fail_memory(error));
}

bool binder_claim_activated(struct roster *roster, const struct roster *held, struct error *error)
{
    for (size_t i = 0; i < held->entry_count; i++)
        if (held->entries[i].endpoint->is_activated &&
            !claim(roster, held->entries[i].endpoint, error))
            return false;
    return true;
}
