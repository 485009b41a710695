#include "datagram/guard.h"

#include "datagram/answer.h"
#include "service/table.h"

static bool is_in_range(const struct listener_entry *entry)
{
    const struct port_range *range =
        listener_range_of(entry->listener, entry->socket->address.port);
    return range && range->last > range->first;
}

static bool came_from(const struct listen_socket *socket, const struct address *client)
{
    return address_covers(&socket->address, client) &&
           (!address_is_wildcard(&socket->address) || address_is_local(client));
}

/* A port number on which this daemon serves UDP may be another echod's too. But a range is wide,
 * and must not shut out the clients whose own port happens to lie in it. */
static bool is_own_source_port(const struct listener_set *set, const struct listener_entry *asked,
                               const struct address *client)
{
    if (client->port == asked->socket->address.port)
        return true;
    for (const struct listener_entry *each = NULL;
         (each = listener_set_next_on_port(set, PROTOCOL_UDP, client->port, each));)
        if ((!is_in_range(each) && !is_in_range(asked)) || came_from(each->socket, client))
            return true;
    return false;
}

enum drop_reason guard_judge(struct datagram_context *context, const struct listener_entry *entry,
                             const struct datagram *datagram, const struct address *client)
{
    const struct listener *listener = entry->listener;
    if (datagram->is_for_many)
        return DROPPED_BROADCAST;
    enum access access = listener_access(listener, client);
    bool amplifies = service_amplifies(listener->service, listener->settings);
    if (access == ACCESS_DENIED)
        return DROPPED_DENY;
    if (access == ACCESS_NOT_ALLOWED || (amplifies && access != ACCESS_NAMED))
        return DROPPED_ALLOW;

    /* A server on such a port may answer our reply, which starts an endless loop. DTLS is exempt:
     * it answers only DTLS clients, and devices often send from the server's port number. */
    if (!listener->dtls && (amplifies || access != ACCESS_NAMED)) {
        if (client->port < IPPORT_RESERVED)
            return DROPPED_LOW_SOURCE_PORT;
        if (is_own_source_port(context->set, entry, client))
            return DROPPED_OWN_SOURCE_PORT;
    }
    long rate =
        listener->dtls || answer_is_due(listener, datagram) ? listener->settings->udp_rate : 0;
    if (rate && !rate_table_allows(context->rates, entry->socket->fd, client, rate,
                                   context->turn->began_at))
        return DROPPED_UDP_RATE;
    return NOT_DROPPED;
}
