/* The kind of the key `port`: one port, or a list of ports and ranges. */
#include "echod/settings/kinds.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
