#include "echod/datagram/guard.h"

#include "echod/datagram/reply.h"
#include "echod/service/services.h"

enum {
    /* Another echod most likely has this port, whichever this one has. */
    DEFAULT_PORT = 8007,
    /* Linux gives clients their ports from here on, and other systems higher ones. */
    FIRST_EPHEMERAL_PORT = 32768,
};

static bool is_in_range(const struct listener_entry *entry)
{
    const struct port_range *range =
        listener_range_of(entry->listener, entry->socket->address.port);
    return range && range->last > range->first;
}

static bool came_from(const struct listen_socket *socket, const struct datagram *datagram,
                      const struct address *client)
{
    return address_covers(&socket->address, client) &&
           (!address_is_wildcard(&socket->address) || datagram->came_by_loopback ||
            address_is_local(client));
}

/* A port number on which this daemon serves UDP may be another echod's too. But a range is wide,
 * and must not shut out the clients whose own port happens to lie in it. */
static bool is_own_source_port(const struct listener_set *set, const struct listener_entry *asked,
                               const struct datagram *datagram, const struct address *client)
{
    if (client->port == asked->socket->address.port || client->port == DEFAULT_PORT)
        return true;
    for (const struct listener_entry *each = NULL;
         (each = listener_set_next_on_port(set, PROTOCOL_UDP, client->port, each));)
        if ((!is_in_range(each) && !is_in_range(asked)) ||
            came_from(each->socket, datagram, client))
            return true;
    return false;
}

/* The default limit ends a fast loop between servers and bounds a flood. A local client on an
 * ephemeral port is a load test, which would report the limit as the path's loss. */
static bool is_spared_by_default_rate(const struct listener_set *set,
                                      const struct listener *listener, const struct address *client)
{
    return !listener->settings->udp_rate_is_set && client->port >= FIRST_EPHEMERAL_PORT &&
           networks_contain(&set->local_networks, client);
}

enum drop_reason guard_judge(struct datagram_context *context, const struct listener_entry *entry,
                             const struct datagram *datagram, const struct address *client)
{
    const struct listener *listener = entry->listener;
    const struct listener_settings *settings = listener->settings;
    if (datagram->is_for_many)
        return DROPPED_BROADCAST;
    enum access access = listener_access(listener, client);
    bool amplifies = service_amplifies(listener->service, listener_faults(listener));
    if (access == ACCESS_DENIED)
        return DROPPED_DENY;
    if (access == ACCESS_NOT_ALLOWED || (amplifies && access != ACCESS_NAMED))
        return DROPPED_ALLOW;
    if (listener_answers_only_local(listener) &&
        !networks_contain(&context->set->local_networks, client))
        return DROPPED_NOT_LOCAL;

    /* A server on such a port may answer our reply, which starts an endless loop. DTLS is exempt:
     * it answers only DTLS clients, and devices often send from the server's port number. */
    if (!listener->dtls &&
        (amplifies || !network_list_contains(&settings->udp_any_source_port, client))) {
        if (client->port < IPPORT_RESERVED)
            return DROPPED_LOW_SOURCE_PORT;
        if (is_own_source_port(context->set, entry, datagram, client))
            return DROPPED_OWN_SOURCE_PORT;
    }
    bool is_limited = settings->udp_rate && (listener->dtls || reply_is_due(listener, datagram)) &&
                      (amplifies || !is_spared_by_default_rate(context->set, listener, client));
    if (is_limited && !rate_table_allows(context->rates, entry->socket->fd, client,
                                         settings->udp_rate, context->turn->began_at))
        return DROPPED_UDP_RATE;
    return NOT_DROPPED;
}
