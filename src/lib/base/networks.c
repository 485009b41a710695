#include "lib/base/networks.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { IPV4_BITS = 32, IPV6_BITS = 128 };

static void make_key(unsigned char key[static NETWORK_KEY_SIZE], const struct address *address)
{
    key[0] = address_is_ipv4(address);
    memcpy(key + 1, &address->ip, sizeof address->ip);
}

/* Counted in the 128 bits of the mapped form. Negative: it is no prefix length. */
static int parse_prefix(const char *digits, bool is_ipv6_text)
{
    size_t length = strspn(digits, "0123456789");
    long most = is_ipv6_text ? IPV6_BITS : IPV4_BITS;
    long bits = strtol(digits, NULL, 10);
    bool is_good = length > 0 && !digits[length] && bits <= most;
    return is_good ? (int)(bits + IPV6_BITS - most) : -1;
}

struct address network_around(struct network *network, const struct address *address, int prefix)
{
    struct address base = *address;
    struct address top = *address;
    for (int bit = prefix; bit < IPV6_BITS; bit++) {
        unsigned mask = 0x80U >> (bit % CHAR_BIT);
        base.ip.s6_addr[bit / CHAR_BIT] &= ~mask;
        top.ip.s6_addr[bit / CHAR_BIT] |= mask;
    }
    make_key(network->first, &base);
    make_key(network->last, &top);
    network->last[0] = network->first[0];
    return base;
}

enum network_result network_parse(struct network *network, const char *text, struct address *base)
{
    char ip[ADDRESS_TEXT_SIZE];
    size_t length = strcspn(text, "/");
    snprintf(ip, sizeof ip, "%.*s", (int)length, text);
    int prefix = text[length] ? parse_prefix(text + length + 1, strchr(ip, ':')) : IPV6_BITS;
    struct address given;
    if (prefix < 0 || length >= sizeof ip || !address_parse(&given, ip) || given.scope)
        return NETWORK_MALFORMED;

    *base = network_around(network, &given, prefix);
    return address_same_ip(base, &given) ? NETWORK_GOOD : NETWORK_HAS_HOST_BITS;
}

static int compare_blocks(const void *a, const void *b)
{
    return memcmp(a, b, NETWORK_KEY_SIZE);
}

static void set_whole_families_apart(struct networks *networks)
{
    size_t kept = 0;
    for (size_t i = 0; i < networks->count; i++) {
        const struct network block = networks->blocks[i];
        bool is_ipv4 = block.first[0];
        /* Only a block of length 0 differs in the first bit of the address. */
        size_t first_byte = NETWORK_KEY_SIZE - (is_ipv4 ? IPV4_BITS : IPV6_BITS) / CHAR_BIT;
        if ((block.first[first_byte] ^ block.last[first_byte]) <= SCHAR_MAX)
            networks->blocks[kept++] = block;
        else if (is_ipv4)
            networks->has_all_ipv4 = true;
        else
            networks->has_all_ipv6 = true;
    }
    networks->count = kept;
}

void networks_index(struct networks *networks)
{
    set_whole_families_apart(networks);
    if (networks->count == 0)
        return;
    qsort(networks->blocks, networks->count, sizeof *networks->blocks, compare_blocks);
    struct network *kept = networks->blocks;
    for (size_t i = 1; i < networks->count; i++) {
        const struct network *next = &networks->blocks[i];
        if (memcmp(next->first, kept->last, NETWORK_KEY_SIZE) > 0)
            *++kept = *next;
        else if (memcmp(next->last, kept->last, NETWORK_KEY_SIZE) > 0)
            memcpy(kept->last, next->last, NETWORK_KEY_SIZE);
    }
    networks->count = (size_t)(kept - networks->blocks) + 1;
}

static int compare_key_to_block(const void *key, const void *block)
{
    const struct network *network = block;
    if (memcmp(key, network->first, NETWORK_KEY_SIZE) < 0)
        return -1;
    return memcmp(key, network->last, NETWORK_KEY_SIZE) > 0;
}

bool networks_contain_explicitly(const struct networks *networks, const struct address *address)
{
    if (networks->count == 0)
        return false;
    unsigned char key[NETWORK_KEY_SIZE];
    make_key(key, address);
    return bsearch(key, networks->blocks, networks->count, sizeof *networks->blocks,
                   compare_key_to_block);
}

bool networks_contain(const struct networks *networks, const struct address *address)
{
    return (address_is_ipv4(address) ? networks->has_all_ipv4 : networks->has_all_ipv6) ||
           networks_contain_explicitly(networks, address);
}
