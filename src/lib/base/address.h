/* An IP address and port. IPv4 is held as ::ffff:a.b.c.d, so its two spellings compare equal. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

struct address {
    struct in6_addr ip;
    uint32_t scope;
    uint16_t port;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* A numeric address without a port. IPv6 may stand in brackets. */
bool address_parse(struct address *, const char *text);

struct address address_from_socket(const union socket_address *);
socklen_t address_to_socket(const struct address *, union socket_address *);

/* The two ends of fd. False if it is not an IP socket. */
bool address_of_socket(struct address *, int fd);
bool address_of_peer(struct address *, int fd);

bool address_is_ipv4(const struct address *);

/* 0.0.0.0 or :: */
bool address_is_wildcard(const struct address *);

/* A multicast address, or 255.255.255.255. */
bool address_is_group(const struct address *);

/* Whether this machine has the address. True also if that cannot be found out. */
bool address_is_local(const struct address *);

bool address_same_ip(const struct address *, const struct address *);

/* Whether a socket on `wide` would take traffic for `narrow`, ports aside. :: takes IPv4 too. */
bool address_covers(const struct address *wide, const struct address *narrow);
bool address_overlaps(const struct address *, const struct address *);

enum { ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN + IF_NAMESIZE + sizeof "[]:65535" };

const char *address_format(char text[static ADDRESS_TEXT_SIZE], const struct address *);
const char *address_format_ip(char text[static ADDRESS_TEXT_SIZE], const struct address *);

/* Valid until the end of the enclosing block. */
#define ADDRESS_TEXT(address) address_format((char[ADDRESS_TEXT_SIZE]){ 0 }, address)
#define IP_TEXT(address) address_format_ip((char[ADDRESS_TEXT_SIZE]){ 0 }, address)
