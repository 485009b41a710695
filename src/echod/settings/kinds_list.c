/* The kinds that are lists: of words, address blocks, hosts and ports. */
#include "echod/settings/kinds.h"
#include "lib/base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool kind_read_list(const struct reading *reading, struct text_list list, void *value)
{
    if (reading->parts) {
        struct list_part *part = arena_alloc(reading->arena, sizeof *part);
        if (!part)
            return fail_memory(reading->error);
        *part = (struct list_part){ list, *reading->parts };
        *reading->parts = part;
    }
    return reading->key->kind->read_list(reading, list, value);
}

bool kind_read_parts(const struct reading *reading, const struct list_part *last, void *value)
{
    struct text_list all = { 0 };
    for (const struct list_part *part = last; part; part = part->earlier)
        all.count += part->list.count;
    all.items = arena_alloc(reading->arena, all.count * sizeof(char *));
    if (!all.items)
        return fail_memory(reading->error);
    const char **end = all.items + all.count;
    for (const struct list_part *part = last; part; part = part->earlier)
        end = memcpy(end - part->list.count, part->list.items, part->list.count * sizeof(char *));
    return reading->key->kind->read_list(reading, all, value);
}

bool kind_read_joined(const struct reading *reading, const char *text, void *value)
{
    size_t most = 1;
    for (const char *at = text; (at = strchr(at, ',')); at++)
        most++;
    char *rest = arena_copy_text(reading->arena, text, strlen(text));
    struct text_list list = { arena_alloc(reading->arena, most * sizeof(char *)), 0 };
    if (!rest || !list.items)
        return fail_memory(reading->error);
    for (char *item; (item = strsep(&rest, ","));) {
        list.items[list.count] = text_trim(item);
        list.count += *list.items[list.count] != '\0';
    }
    return kind_read_list(reading, list, value);
}

static void write_items(const struct text_list *list, bool is_first, FILE *file)
{
    for (size_t i = 0; i < list->count; i++) {
        fputs(i == 0 && is_first ? "[ " : ", ", file);
        kind_write_quoted(list->items[i], file);
    }
}

static void write_list(const struct key *key, const void *value, FILE *file)
{
    write_items(value, true, file);
    fputs(" ]", file);
}

static bool is_empty_list(const void *value)
{
    return ((const struct text_list *)value)->count == 0;
}

/* A struct network_list starts with a struct text_list, so this serves that too. */
static bool lists_equal(const void *a, const void *b)
{
    return text_lists_equal(a, b);
}

static bool read_words(const struct reading *reading, struct text_list list, void *value)
{
    for (size_t i = 0; i < list.count; i++)
        if (!*list.items[i] || strlen(list.items[i]) > (size_t)reading->key->max)
            return kind_refuse(reading, list.items[i], "give each item 1 to %ld bytes",
                               reading->key->max);
    for (size_t i = 0; i < list.count; i++)
        if (strchr(list.items[i], ','))
            return kind_refuse(reading, list.items[i], "give each item its own quotes");
    *(struct text_list *)value = list;
    return true;
}

const struct kind kind_words = { .read = kind_read_joined,
                                 .read_list = read_words,
                                 .write = write_list,
                                 .is_none = is_empty_list,
                                 .equals = lists_equal };

static bool read_host_names(const struct reading *reading, struct text_list list, void *value)
{
    for (size_t i = 0; i < list.count; i++) {
        char *dot = strrchr(list.items[i], '.');
        if (dot && dot > list.items[i] && dot[-1] != '.' && !dot[1])
            *dot = '\0';
    }
    return read_words(reading, list, value);
}

const struct kind kind_host_names = { .read = kind_read_joined,
                                      .read_list = read_host_names,
                                      .write = write_list,
                                      .is_none = is_empty_list,
                                      .equals = lists_equal };

static bool add_block(const struct reading *reading, const char *text, struct networks *networks)
{
    struct address base;
    enum network_result result = network_parse(&networks->blocks[networks->count++], text, &base);
    if (result == NETWORK_MALFORMED)
        return kind_refuse(reading, text,
                           "give each item as an address or a block, such as \"10.0.0.0/8\"");
    return result == NETWORK_GOOD ||
           kind_refuse(reading, text, "write \"%s%s\" for the block, or the one address without %s",
                       IP_TEXT(&base), strchr(text, '/'), strchr(text, '/'));
}

static bool add_item(const struct reading *reading, const char *text, struct networks *networks)
{
    if (strcmp(text, "*") == 0)
        return add_block(reading, "0.0.0.0/0", networks) && add_block(reading, "::/0", networks);
    if (strcasecmp(text, "localhost") == 0)
        return add_block(reading, "127.0.0.1", networks) && add_block(reading, "::1", networks);
    return add_block(reading, text, networks);
}

static bool read_networks(const struct reading *reading, struct text_list list, void *value)
{
    /* "*" and "localhost" each stand for two blocks. */
    struct networks networks = {
        .blocks = arena_alloc(reading->arena, HOSTS_MAX * list.count * sizeof(struct network))
    };
    if (!networks.blocks)
        return fail_memory(reading->error);
    bool are_good = true;
    for (size_t i = 0; i < list.count; i++)
        are_good &= add_item(reading, text_trim((char *)list.items[i]), &networks);
    networks_index(&networks);
    *(struct network_list *)value = (struct network_list){ list, networks, NULL };
    return are_good;
}

static void write_networks(const struct key *key, const void *value, FILE *file)
{
    const struct network_list *list = value;
    if (list->inherited)
        write_items(&list->inherited->texts, true, file);
    write_items(&list->texts, !list->inherited, file);
    fputs(" ]", file);
}

static bool has_no_networks(const void *value)
{
    const struct network_list *list = value;
    return list->texts.count == 0 && !list->inherited;
}

const struct kind kind_networks = { .read = kind_read_joined,
                                    .read_list = read_networks,
                                    .write = write_networks,
                                    .is_none = has_no_networks,
                                    .equals = lists_equal };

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

/* The remedy for a mistake in a list or a range, or NULL. kind_integer explains the rest. */
static const char *check_range(const char *item, const struct port_range_text *text,
                               bool may_be_zero)
{
    if (strchr(item, ','))
        return "between brackets, give each port or range its own quotes";
    if (text->is_span && (!*text->last || *text->rest))
        return "write a range with both its ends, as \"9000-9010\"";

    /* kind_integer would advise "0 to 65535", which is wrong where 0 is not allowed. */
    long highest = MAX(strtol(text->first, NULL, 10), strtol(text->last, NULL, 10));
    if (!may_be_zero && highest > UINT16_MAX)
        return "use ports from 1 to 65535";

    /* "7 8" and "7..9" are two ports with the wrong separator, but "7.5" is a fraction. */
    bool has_two_numbers = *text->first && strpbrk(text->rest, "0123456789");
    bool is_fraction = strspn(text->rest, ".") == 1;
    if (has_two_numbers && !is_fraction)
        return "write a range as \"9000-9010\", and a list as \"7, 8007\"";
    return NULL;
}

static bool read_range(const struct reading *reading, const char *item, bool is_only_item,
                       struct port_range *range)
{
    const struct port_range_text text = port_range_split(item);
    bool may_be_zero = is_only_item && !text.is_span;
    const char *remedy = check_range(item, &text, may_be_zero);
    if (remedy)
        return kind_refuse(reading, item, "%s", remedy);

    if (!is_only_item && *item == '0' && strlen(item) == strlen("000"))
        return kind_refuse(reading, item,
                           "write a port without a leading zero, and without separators such as "
                           "the comma in 8,007");

    /* An item that did not split cleanly is passed whole, so that an error quotes all of it. */
    bool is_split = *text.first && !*text.rest;
    long first;
    if (!kind_integer.read(reading, is_split ? text.first : item, &first))
        return false;
    long last = first;
    if (text.is_span && !kind_integer.read(reading, text.last, &last))
        return false;

    if (first > last)
        return kind_refuse(reading, item, "put the lower port first: \"%ld-%ld\"", last, first);
    if (first == 0 && !may_be_zero)
        return kind_refuse(
            reading, item,
            "0 asks for any free port, and must stand alone; in a list or a range, use 1 to 65535");
    *range = (struct port_range){ (uint16_t)first, (uint16_t)last };
    return true;
}

static bool read_port_list(const struct reading *reading, struct text_list list, void *value)
{
    if (list.count == 0)
        return kind_refuse(reading, "",
                           "give a port from 0 to 65535, or a range such as \"9000-9010\"");
    struct ports ports = { arena_alloc(reading->arena, list.count * sizeof(struct port_range)),
                           list.count };
    if (!ports.ranges)
        return fail_memory(reading->error);
    for (size_t i = 0; i < list.count; i++)
        if (!read_range(reading, list.items[i], list.count == 1, &ports.ranges[i]))
            return false;
    ports_normalise(&ports);
    *(struct ports *)value = ports;
    return true;
}

static void write_ports(const struct key *key, const void *value, FILE *file)
{
    const struct ports *ports = value;
    const char *quote = ports_size(ports) > 1 ? "\"" : "";
    fputs(quote, file);
    for (size_t i = 0; i < ports->count; i++)
        fprintf(file, "%s%s", i ? ", " : "", PORTS_TEXT((&(struct ports){ &ports->ranges[i], 1 })));
    fputs(quote, file);
}

static bool ports_equal(const void *first, const void *second)
{
    const struct ports *a = first;
    const struct ports *b = second;
    return a->count == b->count && memcmp(a->ranges, b->ranges, a->count * sizeof *a->ranges) == 0;
}

const struct kind kind_ports = { .equals = ports_equal,
                                 .read = kind_read_joined,
                                 .read_list = read_port_list,
                                 .write = write_ports,
                                 .has_number_items = true };
