/* The kind of the key `port`: one port, or a list of ports and ranges. */
#include "settings/kinds.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool read_range(const struct reading *reading, const char *item, bool is_alone,
                       struct port_range *range)
{
    const struct port_range_text text = port_range_split(item);
    long first;
    long last;
    if (strchr(item, ','))
        return kind_refuse(reading, item,
                           "between brackets, give each port or range its own quotes");
    if (text.is_span && (!*text.last || *text.rest))
        return kind_refuse(reading, item, "write a range with both its ends, as \"9000-9010\"");
    if ((text.is_span || !is_alone) &&
        MAX(strtol(text.first, NULL, 10), strtol(text.last, NULL, 10)) > UINT16_MAX)
        return kind_refuse(reading, item, "use ports from 1 to 65535");
    if (*text.first && strpbrk(text.rest, "0123456789") && strspn(text.rest, ".") != 1)
        return kind_refuse(reading, item,
                           "write a range as \"9000-9010\", and a list as \"7, 8007\"");
    if (!kind_integer.read(reading, *text.first && !*text.rest ? text.first : item, &first))
        return false;
    last = first;
    if (text.is_span && !kind_integer.read(reading, text.last, &last))
        return false;

    if (first > last)
        return kind_refuse(reading, item, "put the lower port first: \"%ld-%ld\"", last, first);
    if (first == 0 && (text.is_span || !is_alone))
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
