#include "echod/datagram/peers.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static struct peer_key key_of(const struct listener *listener, const struct address *address)
{
    struct peer_key key = { address->ip, listener->counters };
    if (!address_is_ipv4(address))
        key.network.s6_addr32[2] = key.network.s6_addr32[3] = 0;
    return key;
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct in6_addr) + sizeof(void *));
}

struct peer *peer_find(const struct datagram_context *context, const struct listener *listener,
                       const struct address *address)
{
    const struct peer_key key = key_of(listener, address);
    struct peer *const *found = tfind(&key, &context->peers_by_key, compare_keys);
    return found ? *found : NULL;
}

struct peer *peer_charge_first(struct datagram_context *context, const struct listener *listener,
                               const struct address *address, long long size)
{
    struct peer *peer = peer_find(context, listener, address);
    if (!peer) {
        peer = malloc(sizeof *peer);
        if (!peer)
            return NULL;
        *peer = (struct peer){ .key = key_of(listener, address) };
        if (!tsearch(peer, &context->peers_by_key, compare_keys)) {
            free(peer);
            return NULL;
        }
        list_append(&context->peers, &peer->link);
        listener->counters->users++;
    }
    peer_charge(context, peer, size);
    return peer; // NOLINT(clang-analyzer-unix.Malloc): only a refund frees a peer.
}

void peer_charge(struct datagram_context *context, struct peer *peer, long long change)
{
    memory_charge(&context->server->memory, &peer->key.counters->memory, peer->held, change);
    peer->held += change;
    if (peer->held > 0)
        return;
    tdelete(peer, &context->peers_by_key, compare_keys);
    list_remove(&context->peers, &peer->link);
    peer->key.counters->users--;
    free(peer);
}
