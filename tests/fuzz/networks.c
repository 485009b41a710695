/* The index of a list holds an address exactly if one of the blocks does. The input is blocks with
 * commas between them, and the addresses asked for lie at the edges of those. */
#include "lib/base/networks.h"

#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCKS_MAX = 64 };

static bool any_block_holds(const struct network *blocks, size_t count,
                            const struct address *address)
{
    for (const struct network *each = blocks; each < blocks + count; each++)
        if (each->first[0] == address_is_ipv4(address) &&
            memcmp(each->first + 1, &address->ip, sizeof address->ip) <= 0 &&
            memcmp(each->last + 1, &address->ip, sizeof address->ip) >= 0)
            return true;
    return false;
}

static struct address beside(const unsigned char key[static NETWORK_KEY_SIZE], int step)
{
    struct address address = { 0 };
    for (int i = sizeof address.ip - 1; i >= 0; i--) {
        int sum = key[1 + i] + step;
        address.ip.s6_addr[i] = (uint8_t)sum;
        step = sum == address.ip.s6_addr[i] ? 0 : step;
    }
    return address;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct network given[BLOCKS_MAX];
    size_t count = 0;
    for (char *rest = text; rest && count < BLOCKS_MAX;) {
        struct address base;
        if (network_parse(&given[count], strsep(&rest, ","), &base) == NETWORK_GOOD)
            assert(any_block_holds(&given[count++], 1, &base));
    }
    free(text);

    struct network indexed[BLOCKS_MAX];
    struct networks networks = { .blocks = memcpy(indexed, given, count * sizeof *given),
                                 .count = count };
    networks_index(&networks);
    for (size_t i = 0; i < 2 * count; i++) {
        for (int step = -1; step <= 1; step++) {
            const struct address asked =
                beside(i % 2 ? given[i / 2].last : given[i / 2].first, step);
            bool is_held = any_block_holds(given, count, &asked);
            assert(networks_contain(&networks, &asked) == is_held);
            assert(is_held || !networks_contain_explicitly(&networks, &asked));
        }
    }
    return 0;
}
