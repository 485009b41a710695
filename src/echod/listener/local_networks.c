#include "echod/listener/local_networks.h"

#include "lib/base/log.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>

static const char *const private_blocks[] = {
    "127.0.0.0/8",    "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10",
    "169.254.0.0/16", "::1",        "fc00::/7",      "fe80::/10",
};

static struct address address_of(const struct sockaddr *native)
{
    return address_from_socket((const union socket_address *)native);
}

/* Counted in the 128 bits of the mapped form. */
static int prefix_of(const struct sockaddr *netmask)
{
    const struct address mask = address_of(netmask);
    int prefix = CHAR_BIT * sizeof mask.ip;
    for (size_t i = netmask->sa_family == AF_INET ? 3 : 0; i < COUNT_OF(mask.ip.s6_addr32); i++)
        prefix -= __builtin_popcount(~mask.ip.s6_addr32[i]);
    return prefix;
}

static void add_subnet(struct networks *networks, const struct sockaddr *member,
                       const struct sockaddr *netmask)
{
    if (!member || !netmask || (member->sa_family != AF_INET && member->sa_family != AF_INET6))
        return;
    const struct address address = address_of(member);
    network_around(&networks->blocks[networks->count++], &address, prefix_of(netmask));
}

bool local_networks_read(struct networks *networks, struct error *error)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0) {
        if (error_is_shortage(errno))
            return fail_errno(error, "cannot list this machine's subnets");
        log_warning("cannot list the local subnets; set allow", field_errno());
    }
    size_t most = COUNT_OF(private_blocks);
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        most += 2;
    *networks = (struct networks){ .blocks = calloc(most, sizeof(struct network)) };
    if (networks->blocks) {
        for (size_t i = 0; i < COUNT_OF(private_blocks); i++)
            network_parse(&networks->blocks[networks->count++], private_blocks[i],
                          &(struct address){ 0 });
        for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
            add_subnet(networks, each->ifa_addr, each->ifa_netmask);
            /* The far end of a tunnel may lie outside the subnet of the near one. */
            if (each->ifa_flags & IFF_POINTOPOINT)
                add_subnet(networks, each->ifa_dstaddr, each->ifa_netmask);
        }
        networks_index(networks);
    }
    if (interfaces)
        freeifaddrs(interfaces);
    return networks->blocks || fail_memory(error);
}
