#include "lib/proto/proxy_header.h"

#include "lib/base/bytes.h"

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

static const size_t block_sizes[] = { [FAMILY_IPV4] = 12, [FAMILY_IPV6] = 36, [FAMILY_UNIX] = 216 };

static const char no_header[] = "the stream does not begin with one; have the proxy send it";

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

/* Either family will do, whatever the header says. Some proxies mix them. */
static bool parse_v1_ip(const char *ip, struct address *address)
{
    return !strpbrk(ip, "[%") && address_parse(address, ip);
}

static enum proxy_result refuse(struct proxy_header *header, const char *problem)
{
    header->problem = problem;
    return PROXY_MALFORMED;
}

/* The line has no CRLF any more, and no NUL. */
static enum proxy_result parse_v1_line(char *line, struct proxy_header *header)
{
    enum { PROTOCOL, SOURCE, DESTINATION, SOURCE_PORT, DESTINATION_PORT, WORDS };
    const char *words[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        words[i] = strsep(&line, " ");
    if (strcmp(words[PROTOCOL], "UNKNOWN") == 0)
        return PROXY_UNKNOWN;
    if (strcmp(words[PROTOCOL], "TCP4") != 0 && strcmp(words[PROTOCOL], "TCP6") != 0)
        return refuse(header, "the protocol is not TCP4, TCP6 or UNKNOWN");
    if (!words[DESTINATION_PORT] || line)
        return refuse(header, "it needs two addresses and two ports, with single spaces between");
    if (!parse_v1_ip(words[SOURCE], &header->source) ||
        !parse_v1_ip(words[DESTINATION], &header->destination))
        return refuse(header, "an address is malformed");
    if (!parse_v1_port(words[SOURCE_PORT], &header->source.port) ||
        !parse_v1_port(words[DESTINATION_PORT], &header->destination.port))
        return refuse(header, "a port is not a number from 0 to 65535");
    return PROXY_CLIENT;
}

static enum proxy_result judge_v1(struct proxy_header *header)
{
    if (!starts_as(header, v1_signature, strlen(v1_signature)))
        return refuse(header, no_header);
    char *last = (char *)header->start + header->size - 1;
    bool follows_return = header->size > 1 && last[-1] == '\r';
    if (*last == '\0' || (*last == '\n') != follows_return)
        return refuse(header, "the line holds a NUL, or does not end in CRLF");
    if (*last != '\n')
        return header->size < PROXY_V1_MAX ? PROXY_INCOMPLETE
                                           : refuse(header, "the line is over 107 bytes");
    last[-1] = '\0';
    return parse_v1_line((char *)header->start + strlen(v1_signature), header);
}

/* The block has both addresses, then both ports. `end` is 0 for the source, and 1 for the other. */
static struct address read_v2_address(const unsigned char *block, int family, size_t end)
{
    union socket_address native = { .ipv6 = { .sin6_family = AF_INET6 } };
    if (family == FAMILY_IPV4) {
        native.ipv4.sin_family = AF_INET;
        memcpy(&native.ipv4.sin_addr, block + end * sizeof(struct in_addr), sizeof(struct in_addr));
        memcpy(&native.ipv4.sin_port, block + 2 * sizeof(struct in_addr) + end * sizeof(in_port_t),
               sizeof(in_port_t));
    } else {
        memcpy(&native.ipv6.sin6_addr, block + end * sizeof(struct in6_addr),
               sizeof(struct in6_addr));
        memcpy(&native.ipv6.sin6_port,
               block + 2 * sizeof(struct in6_addr) + end * sizeof(in_port_t), sizeof(in_port_t));
    }
    return address_from_socket(&native);
}

static enum proxy_result judge_v2(struct proxy_header *header)
{
    if (!starts_as(header, v2_signature, sizeof v2_signature - 1))
        return refuse(header, no_header);
    if (header->size < V2_ADDRESSES)
        return PROXY_INCOMPLETE;

    const unsigned char *start = header->start;
    size_t length = read_uint16(start + V2_LENGTH);
    bool is_whole = header->size == V2_ADDRESSES + length;
    if (start[V2_COMMAND] == V2_LOCAL)
        return is_whole ? PROXY_LOCAL : PROXY_INCOMPLETE;

    int family = start[V2_FAMILY] >> 4;
    int transport = start[V2_FAMILY] & 0xf;
    if (start[V2_COMMAND] != V2_PROXY)
        return refuse(header, "the version or the command is unknown");
    if (family > FAMILY_UNIX || transport > TRANSPORT_DATAGRAM)
        return refuse(header, "the address family or the transport is unknown");
    if (length < block_sizes[family])
        return refuse(header, "the length is too short for the addresses");
    if (!is_whole)
        return PROXY_INCOMPLETE;
    if (transport != TRANSPORT_STREAM || (family != FAMILY_IPV4 && family != FAMILY_IPV6))
        return PROXY_UNKNOWN;
    header->source = read_v2_address(start + V2_ADDRESSES, family, 0);
    header->destination = read_v2_address(start + V2_ADDRESSES, family, 1);
    return PROXY_CLIENT;
}

/* The size of the first value of this type among these TLVs, or 0. */
static size_t find_among(const char *tlvs, size_t size, unsigned type, const char **value)
{
    enum { TYPE_AND_LENGTH = 3 };
    for (size_t at = 0; at + TYPE_AND_LENGTH <= size;) {
        size_t length = read_uint16(tlvs + at + 1);
        *value = tlvs + at + TYPE_AND_LENGTH;
        if ((unsigned char)tlvs[at] == type)
            return at + TYPE_AND_LENGTH + length <= size ? length : 0;
        at += TYPE_AND_LENGTH + length;
    }
    return 0;
}

size_t proxy_header_find_tlv(const char *bytes, size_t size, unsigned type, const char **value)
{
    /* The facts of the client's TLS are TLVs inside this one, after its flags and its verdict. */
    enum { TYPE_SSL = 0x20, SSL_FIELDS_SIZE = 5 };
    const unsigned char *header = (const unsigned char *)bytes;
    if (size < V2_ADDRESSES || *header != '\r' || header[V2_FAMILY] >> 4 > FAMILY_UNIX)
        return 0;
    size_t start = MIN(V2_ADDRESSES + block_sizes[header[V2_FAMILY] >> 4], size);
    size_t found = find_among(bytes + start, size - start, type, value);
    if (found > 0)
        return found;
    const char *ssl;
    size_t ssl_size = find_among(bytes + start, size - start, TYPE_SSL, &ssl);
    return ssl_size > SSL_FIELDS_SIZE
               ? find_among(ssl + SSL_FIELDS_SIZE, ssl_size - SSL_FIELDS_SIZE, type, value)
               : 0;
}

bool proxy_header_begins(const char *bytes, size_t size)
{
    return size >= PROXY_TELLING_SIZE && (memcmp(bytes, v1_signature, PROXY_TELLING_SIZE) == 0 ||
                                          memcmp(bytes, v2_signature, PROXY_TELLING_SIZE) == 0);
}

/* Parses a byte at a time, so that the result cannot depend on how the input was split. */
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
