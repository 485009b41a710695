#include "echoprobe/net/egress.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { SOCKS_VERSION = 5, LOGIN_VERSION = 1, SOCKS_CONNECT = 1 };
enum { METHOD_NONE = 0, METHOD_PASSWORD = 2, METHOD_REFUSED = 255 };
enum { ADDRESS_IPV4 = 1, ADDRESS_NAME = 3, ADDRESS_IPV6 = 4 };

#define WANTS_LOGIN "it wants a login, so put user:password@ in --via"

static void put(struct egress *egress, const void *bytes, size_t size)
{
    memcpy(egress->request + egress->request_size, bytes, size);
    egress->request_size += size;
}

#define PUT_BYTES(egress, ...)                                                                     \
    put(egress, (uint8_t[]){ __VA_ARGS__ }, sizeof(uint8_t[]){ __VA_ARGS__ })

static void put_counted(struct egress *egress, const char *text)
{
    PUT_BYTES(egress, (uint8_t)strlen(text));
    put(egress, text, strlen(text));
}

static enum egress_need refuse_all(struct problem *problem, const char *cause)
{
    problem_append(problem, "%s", cause);
    problem->cause = EPROTO;
    return EGRESS_REFUSED;
}

static enum egress_need reject_rubbish(const struct egress *egress, struct problem *problem)
{
    problem_append(problem, "its answer is not %s",
                   egress->stage == AWAITS_STATUS ? "HTTP" : "SOCKS5");
    problem->cause = EPROTO;
    return EGRESS_RUBBISH;
}

static void ask_http(struct egress *egress)
{
    const struct via *via = &egress->options->via;
    const char *authority = TARGET_TEXT(egress->options, egress->port);
    char login[2 * LOGIN_SIZE];
    unsigned char encoded[sizeof login / 3 * 4 + 5] = "";
    int size = snprintf(login, sizeof login, "%s:%s", via->user, via->password);
    if (*via->user)
        EVP_EncodeBlock(encoded, (unsigned char *)login, size);
    egress->request_size = (size_t)snprintf(
        egress->request, sizeof egress->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n",
        authority, authority, *encoded ? "Proxy-Authorization: Basic " : "", encoded,
        *encoded ? "\r\n" : "");
}

static enum egress_need refuse_status(const struct egress *egress, struct problem *problem)
{
    const char *line = (const char *)egress->answer;
    size_t size = 0;
    while (size < MIN(egress->size, EGRESS_KEPT) && line[size] != '\r' && line[size] != '\n')
        size++;
    problem_append(problem, "it answered ");
    problem_quote(problem, line, size, EGRESS_KEPT / 2);
    if (memcmp(line + strlen("HTTP/1.1 "), "407", 3) == 0)
        return refuse_all(problem, *egress->options->via.user ? "" : "; " WANTS_LOGIN);
    return EGRESS_REFUSED;
}

static enum egress_need take_status(struct egress *egress, unsigned char byte,
                                    struct problem *problem)
{
    static const char form[] = "HTTP/1.# ###";
    size_t at = egress->size - 1;
    if (at < strlen(form) && !(form[at] == '#' ? isdigit(byte) : byte == (unsigned char)form[at]))
        return reject_rubbish(egress, problem);
    egress->line_size += byte != '\r' && byte != '\n';
    if (byte != '\n')
        return EGRESS_BYTE;
    unsigned char class = egress->answer[strlen("HTTP/1.1 ")];
    if (class != '1' && class != '2')
        return refuse_status(egress, problem);
    bool ends_head = egress->line_size == 0;
    egress->line_size = 0;
    /* An interim answer is followed by another. */
    if (ends_head)
        egress->size = 0;
    return ends_head && class == '2' ? EGRESS_DONE : EGRESS_BYTE;
}

static enum egress_need ask_socks(struct egress *egress)
{
    struct address address;
    egress->stage = AWAITS_REPLY;
    egress->size = egress->request_size = 0;
    PUT_BYTES(egress, SOCKS_VERSION, SOCKS_CONNECT, 0);
    if (address_parse(&address, egress->options->host)) {
        size_t size = address_is_ipv4(&address) ? sizeof(struct in_addr) : sizeof address.ip;
        PUT_BYTES(egress, address_is_ipv4(&address) ? ADDRESS_IPV4 : ADDRESS_IPV6);
        put(egress, address.ip.s6_addr + sizeof address.ip - size, size);
    } else {
        PUT_BYTES(egress, ADDRESS_NAME);
        put_counted(egress, egress->options->host);
    }
    PUT_BYTES(egress, (uint8_t)(egress->port >> 8), (uint8_t)egress->port);
    return EGRESS_SEND;
}

static enum egress_need take_method(struct egress *egress, unsigned char method,
                                    struct problem *problem)
{
    const struct via *via = &egress->options->via;
    if (method == METHOD_NONE)
        return ask_socks(egress);
    if (!*via->user && (method == METHOD_REFUSED || method == METHOD_PASSWORD))
        return refuse_all(problem, "it refuses this client, or " WANTS_LOGIN);
    if (method == METHOD_REFUSED)
        return refuse_all(problem,
                          "it refuses this client, or wants another login than by password");
    if (method != METHOD_PASSWORD)
        return reject_rubbish(egress, problem);
    egress->stage = AWAITS_LOGIN;
    egress->size = egress->request_size = 0;
    PUT_BYTES(egress, LOGIN_VERSION);
    put_counted(egress, via->user);
    put_counted(egress, via->password);
    return EGRESS_SEND;
}

static enum egress_need take_reply(const struct egress *egress, struct problem *problem)
{
    static const char *const meanings[] = { [1] = "general failure", "not allowed by its rules",
                                            "network unreachable",   "host unreachable",
                                            "connection refused",    "TTL expired",
                                            "command not supported", "address type not supported" };
    enum { CODE_AT = 1, TYPE_AT = 3, ADDRESS_AT = 4, PORT_SIZE = 2 };
    unsigned code = egress->answer[CODE_AT];
    if (code != 0) {
        problem_append(problem, "it answered %u (%s)", code,
                       code < COUNT_OF(meanings) ? meanings[code] : "unknown");
        return EGRESS_REFUSED;
    }
    if (egress->size <= ADDRESS_AT)
        return EGRESS_BYTE;
    const size_t sizes[] = { [ADDRESS_IPV4] = sizeof(struct in_addr),
                             [ADDRESS_NAME] = 1U + egress->answer[ADDRESS_AT],
                             [ADDRESS_IPV6] = sizeof(struct in6_addr) };
    unsigned type = egress->answer[TYPE_AT];
    if (type >= COUNT_OF(sizes) || sizes[type] == 0)
        return reject_rubbish(egress, problem);
    return egress->size == ADDRESS_AT + sizes[type] + PORT_SIZE ? EGRESS_DONE : EGRESS_BYTE;
}

static enum egress_need take_socks(struct egress *egress, unsigned char byte,
                                   struct problem *problem)
{
    /* Servers differ in the version with which they answer a login. */
    if (egress->size == 1)
        return byte == SOCKS_VERSION || (egress->stage == AWAITS_LOGIN && byte == LOGIN_VERSION)
                   ? EGRESS_BYTE
                   : reject_rubbish(egress, problem);
    if (egress->stage == AWAITS_METHOD)
        return take_method(egress, byte, problem);
    if (egress->stage == AWAITS_LOGIN)
        return byte == 0 ? ask_socks(egress)
                         : refuse_all(problem, "it refused the user or password");
    return take_reply(egress, problem);
}

void egress_begin(struct egress *egress, const struct probe_options *options, uint16_t port)
{
    bool is_http = options->via.protocol == VIA_HTTP;
    *egress = (struct egress){ options, port, .stage = is_http ? AWAITS_STATUS : AWAITS_METHOD };
    if (is_http)
        ask_http(egress);
    else if (*options->via.user)
        PUT_BYTES(egress, SOCKS_VERSION, 2, METHOD_NONE, METHOD_PASSWORD);
    else
        PUT_BYTES(egress, SOCKS_VERSION, 1, METHOD_NONE);
}

enum egress_need egress_feed(struct egress *egress, unsigned char byte, struct problem *problem)
{
    if (++egress->total > EGRESS_ANSWER_MAX)
        return refuse_all(problem, "its answer is longer than 16 KiB");
    if (egress->size++ < EGRESS_KEPT)
        egress->answer[egress->size - 1] = byte;
    return (egress->stage == AWAITS_STATUS ? take_status : take_socks)(egress, byte, problem);
}
