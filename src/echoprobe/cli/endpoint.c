#include "echoprobe/cli/endpoint.h"

#include "lib/base/address.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <event2/http.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PORT "8007"
#define DIGITS "0123456789"

static bool read_range(const char *item, struct port_range *range)
{
    const struct port_range_text text = port_range_split(item);
    long first = strtol(text.first, NULL, 10);
    long last = text.is_span ? strtol(text.last, NULL, 10) : first;
    *range = (struct port_range){ (uint16_t)first, (uint16_t)last };
    return !*text.rest && first >= 1 && first <= last && last <= UINT16_MAX;
}

bool endpoint_read_ports(struct ports *ports, const char *name, const char *text, bool takes_list,
                         struct error *error)
{
    char *copy = strdup(text);
    ports->ranges = calloc(strlen(text) + 1, sizeof *ports->ranges);
    if (!copy || !ports->ranges) {
        free(copy);
        return fail_memory(error);
    }
    bool is_good = true;
    for (char *rest = copy, *item; is_good && (item = strsep(&rest, ","));)
        is_good = read_range(item, &ports->ranges[ports->count++]);
    free(copy);
    if (!is_good)
        return fail(error, "%s is \"%.40s\"; use a whole number from 1 to 65535%s", name, text,
                    takes_list ? ", or ranges and lists such as 7,9000-9010" : ", after the host");
    ports_normalise(ports);
    return takes_list || ports_size(ports) == 1 ||
           fail(error, "PORT is \"%.40s\"; give one port, or use echoprobe ports for several",
                text);
}

/* Cuts ":PORT" from "name:PORT" or "[address]:PORT", and returns the port. NULL: there is none. */
static char *cut_port(char *host)
{
    char *colon = strrchr(host, ':');
    if (!colon || colon == host || (colon != strchr(host, ':') && colon[-1] != ']'))
        return NULL;
    *colon = '\0';
    return colon + 1;
}

/* NULL if the host is good, as far as can be told without looking it up. Otherwise the remedy. */
static const char *check_host(const char *host)
{
    struct address address;
    if (address_parse(&address, host))
        return IN6_IS_ADDR_LINKLOCAL(&address.ip) && !address.scope
                   ? "a link-local address needs its interface, as in fe80::2%eth0"
                   : NULL;
    if (strchr(host, '%'))
        return "only a link-local address takes %, with an interface that ip link lists";
    if (strchr(host, ':'))
        return "write an IPv6 address whole, and put a space before the port";
    if (strpbrk(host, "/@"))
        return "give the name or address alone, with no user, path or prefix length";
    for (const char *at = host; *at; at++)
        if (!isgraph((unsigned char)*at))
            return "use ASCII without spaces; an international name has a form with xn--";
    /* The resolver reads these as addresses that nobody meant. */
    if (!*host || (!host[strspn(host, DIGITS)] && strcmp(host, "0") != 0))
        return "name a host before the port, as in: echoprobe localhost 8007";
    bool is_numeric = !host[strspn(host, DIGITS ".")];
    for (const char *part = host; is_numeric && part; part = strchr(part + 1, '.'))
        if (part[*part == '.'] == '0' && isdigit((unsigned char)part[(*part == '.') + 1]))
            return "write the address without leading zeros, which would make it octal";
    return NULL;
}

bool endpoint_read(struct probe_options *options, const char *host, const char *port,
                   bool takes_port_list, struct error *error)
{
    char copy[2 * HOST_SIZE];
    snprintf(copy, sizeof copy, "%s", host);
    char *name = text_trim(copy);
    if (strstr(name, "://"))
        return fail(error,
                    "\"%.80s\" is a URL; give the host and the port alone, and --tls, --udp or "
                    "--dtls for the protocol",
                    host);
    const char *own_port = cut_port(name);
    if (own_port && port)
        return fail(error, "\"%.80s\" has a port, and so has \"%.40s\"; give one", host, port);
    const char *remedy = strlen(host) < HOST_SIZE ? check_host(name) : "use at most 255 bytes";
    if (remedy)
        return fail(error, "\"%.80s\" is no host; %s", host, remedy);
    snprintf(options->host, sizeof options->host, "%s", name);
    port = own_port ? own_port : port;
    if (!port && takes_port_list)
        return fail(error, "name the ports, as in: echoprobe ports %.80s 7,9000-9010", name);
    return endpoint_read_ports(&options->ports, "PORT", port ? port : DEFAULT_PORT, takes_port_list,
                               error);
}

static bool decode_login(char decoded[static LOGIN_SIZE], const char *text, struct error *error)
{
    size_t size;
    char *bytes = evhttp_uridecode(text, false, &size);
    if (!bytes)
        return fail_memory(error);
    bool is_good = (size_t)snprintf(decoded, LOGIN_SIZE, "%s", bytes) == size && size < LOGIN_SIZE;
    free(bytes);
    return is_good ||
           fail(error, "a user or password in --via may have at most 255 bytes, and no %%00");
}

bool endpoint_take_login(struct via *via, char *url, struct error *error)
{
    /* The last one, since people type an @ in a password without escaping it. */
    char *at = strrchr(url, '@');
    if (!at)
        return true;
    char *after_scheme = url + strcspn(url, ":@");
    char *login = strncmp(after_scheme, "://", 3) == 0 ? after_scheme + 3 : url;
    size_t size = strlen(login);
    *at = '\0';
    char *password = login;
    const char *user = strsep(&password, ":");
    bool is_good = decode_login(via->user, user, error) &&
                   decode_login(via->password, password ? password : "", error);
    size_t rest = strlen(at + 1);
    memmove(login, at + 1, rest);
    memset(login + rest, 0, size - rest);
    return is_good && (*via->user || fail(error, "--via has an @ with no user before it"));
}

/* 0 if it is no port. */
static uint16_t read_port(const char *text)
{
    struct port_range range;
    return text && !text[strspn(text, DIGITS)] && read_range(text, &range) ? range.first : 0;
}

bool endpoint_read_proxy(struct via *via, const char *url, struct error *error)
{
    char copy[2 * HOST_SIZE];
    snprintf(copy, sizeof copy, "%s", url);
    char *host = text_trim(copy);
    const char *scheme = strsep(&host, "/");
    /* curl has socks5h for a proxy that resolves the name, as every proxy does here. */
    if (strcasecmp(scheme, "socks5:") == 0 || strcasecmp(scheme, "socks5h:") == 0)
        via->protocol = VIA_SOCKS5;
    else if (strcasecmp(scheme, "http:") == 0)
        via->protocol = VIA_HTTP;
    if (!via->protocol || !host || *host++ != '/')
        return fail(error, "--via must start with http:// or socks5://");
    if (*host && host[strlen(host) - 1] == '/')
        host[strlen(host) - 1] = '\0';
    /* The text is not quoted, since it may be a login that lacks its @. */
    if (!(via->port = read_port(cut_port(host))))
        return fail(error, "--via must end with the proxy's port, as in http://proxy.example:3128");
    const char *remedy = strlen(host) < HOST_SIZE ? check_host(host) : "use at most 255 bytes";
    if (remedy)
        return fail(error, "--via has no usable host; %s", remedy);
    if (via->protocol == VIA_HTTP && strchr(via->user, ':'))
        return fail(error, "the user in --via has a colon, which HTTP cannot carry");
    snprintf(via->host, sizeof via->host, "%s", host);
    via->url = url;
    return true;
}

bool endpoint_read_local(struct address *address, const char *text, struct error *error)
{
    char copy[HOST_SIZE];
    snprintf(copy, sizeof copy, "%s", text);
    const char *port = cut_port(copy);
    const char *ip = !port || strcmp(copy, "localhost") == 0 ? "127.0.0.1" : copy;
    port = port ? port : copy;
    if (address_parse(address, strcmp(ip, "*") == 0 ? "::" : ip) &&
        ((address->port = read_port(port)) || strcmp(port, "0") == 0))
        return true;
    return fail(error,
                "--metrics is \"%.80s\"; use a port, or an IP address of this machine and a port, "
                "as in 0.0.0.0:9808 or [::]:9808",
                text);
}
