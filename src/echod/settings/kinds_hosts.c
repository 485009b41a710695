/* The kind of the keys `address` and `metrics_address`: where to listen. */
#include "echod/settings/kinds.h"

#include <string.h>

static bool read_hosts(const struct reading *reading, const char *text, void *value)
{
    struct hosts hosts = { .count = 1, .ipv6_is_optional = true };
    if (strcmp(text, "*") == 0) {
        hosts.text = "*";
    } else if (strcasecmp(text, "localhost") == 0) {
        hosts.text = "localhost";
        hosts.count = 2;
        address_parse(&hosts.addresses[0], "127.0.0.1");
        address_parse(&hosts.addresses[1], "::1");
    } else if (address_parse(&hosts.addresses[0], text)) {
        hosts.text = arena_copy_text(reading->arena, text, strlen(text));
        hosts.ipv6_is_optional = false;
    } else {
        return kind_refuse(reading, text,
                           "use \"*\", \"localhost\", or one IPv4 or IPv6 address without a port");
    }
    if (address_is_group(&hosts.addresses[0]))
        return kind_refuse(reading, text, "use an address of this machine, not a multicast one");
    if (!hosts.text)
        return fail_memory(reading->error);
    *(struct hosts *)value = hosts;
    return true;
}

static void write_hosts(const struct key *key, const void *value, FILE *file)
{
    kind_write_quoted(((const struct hosts *)value)->text, file);
}

static bool hosts_equal(const void *a, const void *b)
{
    return text_equal(((const struct hosts *)a)->text, ((const struct hosts *)b)->text);
}

const struct kind kind_hosts = { .read = read_hosts, .write = write_hosts, .equals = hosts_equal };
