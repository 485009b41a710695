#include "proto/proxy_header.h"

#include "base/macros.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char v1_signature[] = "PROXY ";
static const char v2_signature[] = "\r\n\r\n\0\r\nQUIT\n";

enum { V2_COMMAND = 12, V2_FAMILY, V2_LENGTH, V2_ADDRESSES = 16 };
enum { V2_LOCAL = 0x20, V2_PROXY = 0x21 };
enum { FAMILY_UNSPECIFIED, FAMILY_IPV4, FAMILY_IPV6, FAMILY_UNIX };
enum { TRANSPORT_UNSPECIFIED, TRANSPORT_STREAM, TRANSPORT_DATAGRAM };

static bool starts_as(const struct proxy_header *header, const char *signature, size_t size)
{
    return memcmp(header->start, signature, MIN(header->size, size)) == 0;
}

static bool parse_v1_port(const char *text, uint16_t *port)
{
    size_t length = strspn(text, "0123456789");
    long number = strtol(text, NULL, 10);
    *port = (uint16_t)number;
    return length > 0 && !text[length] && (length == 1 || *text != '0') && number <= UINT16_MAX;
}

static bool parse_v1_address(int family, const char *ip, const char *port, struct address *address)
{
    struct in6_addr unused;
    return inet_pton(family, ip, &unused) == 1 && address_parse(address, ip) &&
           parse_v1_port(port, &address->port);
}

/* The line has no CRLF any more, and no NUL. */
static enum proxy_result parse_v1_line(char *line, struct address *source)
{
    enum { PROTOCOL, SOURCE, DESTINATION, SOURCE_PORT, DESTINATION_PORT, WORDS };
    const char *words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = strsep(&line, " ");
    if (strcmp(words[PROTOCOL], "UNKNOWN") == 0)
        return PROXY_UNKNOWN;

    bool is_ipv4 = strcmp(words[PROTOCOL], "TCP4") == 0;
    int family = is_ipv4 ? AF_INET : AF_INET6;
    struct address destination;
    bool is_good =
        (is_ipv4 || strcmp(words[PROTOCOL], "TCP6") == 0) && words[DESTINATION_PORT] && !line &&
        parse_v1_address(family, words[SOURCE], words[SOURCE_PORT], source) &&
        parse_v1_address(family, words[DESTINATION], words[DESTINATION_PORT], &destination);
    return is_good ? PROXY_CLIENT : PROXY_MALFORMED;
}

static enum proxy_result judge_v1(struct proxy_header *header)
{
    if (!starts_as(header, v1_signature, strlen(v1_signature)))
        return PROXY_MALFORMED;
    char *last = (char *)header->start + header->size - 1;
    bool follows_return = header->size > 1 && last[-1] == '\r';
    if (*last == '\0' || (*last == '\n') != follows_return)
        return PROXY_MALFORMED;
    if (*last != '\n')
        return header->size < PROXY_V1_MAX ? PROXY_INCOMPLETE : PROXY_MALFORMED;
    last[-1] = '\0';
    return parse_v1_line((char *)header->start + strlen(v1_signature), &header->source);
}

static void read_v2_source(struct proxy_header *header, int family)
{
    const unsigned char *block = header->start + V2_ADDRESSES;
    union socket_address source = { .ipv6 = { .sin6_family = AF_INET6 } };
    if (family == FAMILY_IPV4) {
        source.ipv4.sin_family = AF_INET;
        memcpy(&source.ipv4.sin_addr, block, sizeof(struct in_addr));
        memcpy(&source.ipv4.sin_port, block + 2 * sizeof(struct in_addr), sizeof(in_port_t));
    } else {
        memcpy(&source.ipv6.sin6_addr, block, sizeof(struct in6_addr));
        memcpy(&source.ipv6.sin6_port, block + 2 * sizeof(struct in6_addr), sizeof(in_port_t));
    }
    header->source = address_from_socket(&source);
}

static enum proxy_result judge_v2(struct proxy_header *header)
{
    static const size_t block_sizes[] = {
        [FAMILY_IPV4] = 12, [FAMILY_IPV6] = 36, [FAMILY_UNIX] = 216
    };
    if (!starts_as(header, v2_signature, sizeof v2_signature - 1))
        return PROXY_MALFORMED;
    if (header->size < V2_ADDRESSES)
        return PROXY_INCOMPLETE;

    const unsigned char *start = header->start;
    size_t length = (size_t)start[V2_LENGTH] << 8 | start[V2_LENGTH + 1];
    bool is_whole = header->size == V2_ADDRESSES + length;
    if (start[V2_COMMAND] == V2_LOCAL)
        return is_whole ? PROXY_LOCAL : PROXY_INCOMPLETE;

    int family = start[V2_FAMILY] >> 4;
    int transport = start[V2_FAMILY] & 0xf;
    if (start[V2_COMMAND] != V2_PROXY || family > FAMILY_UNIX || transport > TRANSPORT_DATAGRAM ||
        length < block_sizes[family])
        return PROXY_MALFORMED;
    if (!is_whole)
        return PROXY_INCOMPLETE;
    if (transport != TRANSPORT_STREAM || (family != FAMILY_IPV4 && family != FAMILY_IPV6))
        return PROXY_UNKNOWN;
    read_v2_source(header, family);
    return PROXY_CLIENT;
}

/* A byte at a time, so that the way in which they were split cannot matter. */
size_t proxy_header_feed(struct proxy_header *header, const char *bytes, size_t size)
{
    size_t taken = 0;
    for (; taken < size && header->result == PROXY_INCOMPLETE; taken++) {
        if (header->size < PROXY_V1_MAX)
            header->start[header->size] = (unsigned char)bytes[taken];
        header->size++;
        header->result = header->start[0] == '\r' ? judge_v2(header) : judge_v1(header);
    }
    return taken;
}

size_t proxy_header_write(char header[static PROXY_V1_MAX + 1], int version,
                          const struct address *source, const struct address *destination)
{
    bool is_ipv4 = address_is_ipv4(source);
    if (version == 1)
        return (size_t)snprintf(
            header, PROXY_V1_MAX + 1, "%s%s %.39s %.39s %hu %hu\r\n", v1_signature,
            is_ipv4 ? "TCP4" : "TCP6", IP_TEXT(&(struct address){ .ip = source->ip }),
            IP_TEXT(&(struct address){ .ip = destination->ip }), source->port, destination->port);

    size_t ip_size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    size_t ip_start = sizeof(struct in6_addr) - ip_size;
    const uint16_t ports[] = { htons(source->port), htons(destination->port) };
    const char fixed[] = { V2_PROXY,
                           (char)((is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6) << 4 | TRANSPORT_STREAM), 0,
                           (char)(2 * ip_size + sizeof ports) };
    char *end = mempcpy(header, v2_signature, sizeof v2_signature - 1);
    end = mempcpy(end, fixed, sizeof fixed);
    end = mempcpy(end, source->ip.s6_addr + ip_start, ip_size);
    end = mempcpy(end, destination->ip.s6_addr + ip_start, ip_size);
    end = mempcpy(end, ports, sizeof ports);
    return (size_t)(end - header);
}
