#include "echod/datagram/rate_table.h"

#include <stdlib.h>
#include <unistd.h>

enum { SET_BITS = 10, WAYS = 4, WORDS = 4 };

struct slot {
    struct in6_addr ip;
    int socket;
    nanos window_end;
    long replies;
};

struct rate_table {
    uint64_t factors[WORDS + 1]; /* random, so that nobody can pick addresses that share a set */
    struct slot sets[1 << SET_BITS][WAYS];
};

struct rate_table *rate_table_new(void)
{
    struct rate_table *table = calloc(1, sizeof *table);
    if (table && getentropy(table->factors, sizeof table->factors) == 0)
        return table;
    free(table);
    return NULL;
}

static long replies_at(const struct slot *slot, nanos now)
{
    return now < slot->window_end ? slot->replies : 0;
}

/* A new address evicts the slot with the fewest replies, so a flood of addresses cannot reset the
 * count of a busy one. */
static struct slot *find_slot(struct rate_table *table, int socket, const struct in6_addr *ip,
                              nanos now)
{
    uint64_t hash = table->factors[WORDS] * (unsigned)socket;
    for (size_t i = 0; i < WORDS; i++)
        hash += table->factors[i] * ip->s6_addr32[i];
    struct slot *set = table->sets[hash >> (64 - SET_BITS)];
    struct slot *quietest = set;
    for (struct slot *slot = set; slot < set + WAYS; slot++) {
        if (slot->socket == socket && IN6_ARE_ADDR_EQUAL(&slot->ip, ip))
            return slot;
        if (replies_at(slot, now) < replies_at(quietest, now))
            quietest = slot;
    }
    *quietest = (struct slot){ .ip = *ip, .socket = socket };
    return quietest;
}

bool rate_table_allows(struct rate_table *table, int socket, const struct address *client,
                       long limit, nanos now)
{
    struct slot *slot = find_slot(table, socket, &client->ip, now);
    if (now >= slot->window_end) {
        slot->window_end = now + SECOND;
        slot->replies = 0;
    }
    if (slot->replies >= limit)
        return false;
    slot->replies++;
    return true;
}
