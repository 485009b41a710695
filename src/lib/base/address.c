#include "lib/base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An interface, by its name or its index. 0: neither. */
static uint32_t parse_zone(const char *zone)
{
    bool is_number = zone[strspn(zone, "0123456789")] == '\0';
    unsigned long index = is_number ? strtoul(zone, NULL, 10) : if_nametoindex(zone);
    return index <= INT_MAX ? (uint32_t)index : 0;
}

static bool parse_ipv6(union socket_address *parsed, const char *text)
{
    int length = (int)strnlen(text, ADDRESS_TEXT_SIZE);
    if (length == ADDRESS_TEXT_SIZE)
        return false;
    int brackets = length > 2 && text[0] == '[' && text[length - 1] == ']';
    char ip[ADDRESS_TEXT_SIZE];
    snprintf(ip, sizeof ip, "%.*s", length - 2 * brackets, text + brackets);
    char *zone = ip;
    strsep(&zone, "%");
    parsed->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
                                          .sin6_scope_id = zone ? parse_zone(zone) : 0 };
    return inet_pton(AF_INET6, ip, &parsed->ipv6.sin6_addr) == 1 &&
           (!zone ||
            (parsed->ipv6.sin6_scope_id && IN6_IS_ADDR_LINKLOCAL(&parsed->ipv6.sin6_addr)));
}

bool address_parse(struct address *address, const char *text)
{
    /* Not getaddrinfo: it can run out of memory, and accepts 127.1 and the octal 010.0.0.1. */
    union socket_address parsed = { .ipv4 = { .sin_family = AF_INET } };
    if (inet_pton(AF_INET, text, &parsed.ipv4.sin_addr) != 1 && !parse_ipv6(&parsed, text))
        return false;
    *address = address_from_socket(&parsed);
    return true;
}

struct address address_from_socket(const union socket_address *from)
{
    if (from->any.sa_family == AF_INET6)
        return (struct address){ .ip = from->ipv6.sin6_addr,
                                 .scope = from->ipv6.sin6_scope_id,
                                 .port = ntohs(from->ipv6.sin6_port) };

    struct address address = { .port = ntohs(from->ipv4.sin_port) };
    address.ip.s6_addr32[2] = htonl(0xffff);
    address.ip.s6_addr32[3] = from->ipv4.sin_addr.s_addr;
    return address;
}

socklen_t address_to_socket(const struct address *address, union socket_address *to)
{
    if (address_is_ipv4(address)) {
        to->ipv4 = (struct sockaddr_in){ .sin_family = AF_INET,
                                         .sin_port = htons(address->port),
                                         .sin_addr.s_addr = address->ip.s6_addr32[3] };
        return sizeof to->ipv4;
    }
    to->ipv6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
                                      .sin6_port = htons(address->port),
                                      .sin6_addr = address->ip,
                                      .sin6_scope_id = address->scope };
    return sizeof to->ipv6;
}

static bool address_of_end(struct address *address, int fd, bool is_peer)
{
    union socket_address end = { .ipv6 = { 0 } };
    socklen_t size = sizeof end;
    if ((is_peer ? getpeername(fd, &end.any, &size) : getsockname(fd, &end.any, &size)) < 0)
        return false;
    *address = address_from_socket(&end);
    return end.any.sa_family == AF_INET || end.any.sa_family == AF_INET6;
}

bool address_of_socket(struct address *address, int fd)
{
    return address_of_end(address, fd, false);
}

bool address_of_peer(struct address *address, int fd)
{
    return address_of_end(address, fd, true);
}

bool address_is_ipv4(const struct address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->ip);
}

bool address_is_wildcard(const struct address *address)
{
    return address_is_ipv4(address) ? address->ip.s6_addr32[3] == INADDR_ANY
                                    : IN6_IS_ADDR_UNSPECIFIED(&address->ip);
}

bool address_is_group(const struct address *address)
{
    in_addr_t ipv4 = ntohl(address->ip.s6_addr32[3]);
    return address_is_ipv4(address) ? IN_MULTICAST(ipv4) || ipv4 == INADDR_BROADCAST
                                    : IN6_IS_ADDR_MULTICAST(&address->ip);
}

/* Binding alone proves nothing under ip_nonlocal_bind. Connecting a UDP socket sends no packet. */
bool address_is_local(const struct address *address)
{
    union socket_address from;
    union socket_address to;
    socklen_t size = address_to_socket(address, &to);
    address_to_socket(&(struct address){ address->ip, address->scope, 0 }, &from);
    int fd = socket(to.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return true;
    bool is_local =
        bind(fd, &from.any, size) == 0 ? connect(fd, &to.any, size) == 0 : errno != EADDRNOTAVAIL;
    close(fd);
    return is_local;
}

bool address_same_ip(const struct address *a, const struct address *b)
{
    return IN6_ARE_ADDR_EQUAL(&a->ip, &b->ip) && a->scope == b->scope;
}

bool address_covers(const struct address *wide, const struct address *narrow)
{
    if (address_is_wildcard(wide))
        return !address_is_ipv4(wide) || address_is_ipv4(narrow);
    return address_same_ip(wide, narrow);
}

bool address_overlaps(const struct address *a, const struct address *b)
{
    return address_covers(a, b) || address_covers(b, a);
}

const char *address_format_ip(char text[static ADDRESS_TEXT_SIZE], const struct address *address)
{
    union socket_address native;
    socklen_t size = address_to_socket(address, &native);
    getnameinfo(&native.any, size, text, ADDRESS_TEXT_SIZE, NULL, 0, NI_NUMERICHOST);
    return text;
}

const char *address_format(char text[static ADDRESS_TEXT_SIZE], const struct address *address)
{
    snprintf(text, ADDRESS_TEXT_SIZE, address_is_ipv4(address) ? "%.61s:%hu" : "[%.61s]:%hu",
             IP_TEXT(address), address->port);
    return text;
}
