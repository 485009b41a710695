#include "echod/listener/activated.h"

#include "echod/service/table.h"
#include "echod/settings/place.h"
#include "echod/settings/rules.h"
#include "lib/base/log.h"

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
        service_amplifies(listener->service, wanted) && wanted->allow.networks.count == 0)
        return fail(error,
                    "%s: echod.socket passes UDP on %s, where %s needs allow to list its clients",
                    PLACE_OF(wanted, "service"), address, listener->service->name);
    return listener &&
           (listener_set_add(set, listen_socket_retain(socket), listener) || fail_memory(error));
}

bool activated_claim(struct listener_set *set, const struct listener_set *held, struct error *error)
{
    for (size_t i = 0; i < held->entry_count; i++)
        if (held->entries[i].socket->is_activated && !claim(set, held->entries[i].socket, error))
            return false;
    return true;
}
