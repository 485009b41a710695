/* A set of address blocks that is searched in logarithmic time. */
#pragma once

#include "lib/base/address.h"

#include <stddef.h>

/* A key is the family, then the address, so that no IPv6 block holds an IPv4 address. */
enum { NETWORK_KEY_SIZE = 1 + sizeof(struct in6_addr) };

struct network {
    unsigned char first[NETWORK_KEY_SIZE];
    unsigned char last[NETWORK_KEY_SIZE];
};

struct networks {
    struct network *blocks;
    size_t count;
    /* A /0 block is kept as a flag. Merged with the others, it would hide them from
     * networks_contain_explicitly. */
    bool has_all_ipv4;
    bool has_all_ipv6;
};

enum network_result { NETWORK_GOOD, NETWORK_MALFORMED, NETWORK_HAS_HOST_BITS };

/* An address or a CIDR block. Unless it is malformed, *base is where the block starts. */
enum network_result network_parse(struct network *, const char *text, struct address *base);

/* The block of the addresses whose first `prefix` bits are this one's, counted in the 128 bits of
 * the mapped form. Returns where it starts. */
struct address network_around(struct network *, const struct address *, int prefix);

/* Sorts the blocks and joins those that overlap. It must come before any search. */
void networks_index(struct networks *);

bool networks_contain(const struct networks *, const struct address *);

/* As networks_contain, but a block that holds the whole family does not count. */
bool networks_contain_explicitly(const struct networks *, const struct address *);
