/* The kind of the key `port`: one port, or a list of ports and ranges. */
#include "settings/kinds.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum { DIGITS_SIZE = 64 };

/* Also what a word processor or a web page puts in their place. */
static const char *const spaces[] = { " ", "\t", "\xc2\xa0", NULL };
static const char *const dashes[] = {
    "-", "\xe2\x80\x91", "\xe2\x80\x93", "\xe2\x80\x94", "\xe2\x88\x92", NULL
};

static bool skip_one_of(const char **text, const char *const *choices)
{
    for (; *choices; choices++) {
        if (strncmp(*text, *choices, strlen(*choices)) == 0) {
            *text += strlen(*choices);
            return true;
        }
    }
    return false;
}

/* Takes digits and the spaces around them. False: there are no digits. */
static bool take_digits(const char **text, char digits[static DIGITS_SIZE])
{
    while (skip_one_of(text, spaces))
        continue;
    size_t length = strspn(*text, DIGITS);
    snprintf(digits, DIGITS_SIZE, "%.*s", (int)length, *text);
    *text += length;
    while (skip_one_of(text, spaces))
        continue;
    return length > 0;
}

static bool read_range(const struct reading *reading, const char *item, bool is_alone,
                       struct port_range *range)
{
    const char *rest = item;
    char first_digits[DIGITS_SIZE];
    char last_digits[DIGITS_SIZE];
    bool has_first = take_digits(&rest, first_digits);
    bool is_span = has_first && skip_one_of(&rest, dashes);
    long first;
    long last;
    if (strchr(item, ','))
        return kind_refuse(reading, item,
                           "between brackets, give each port or range its own quotes");
    if (!is_alone && has_first && strtol(first_digits, NULL, 10) > UINT16_MAX)
        return kind_refuse(reading, item, "use ports from 1 to 65535");
    if (!is_span) {
        if (has_first && *rest && strpbrk(rest, DIGITS) && strspn(rest, ".") != 1)
            return kind_refuse(reading, item,
                               "write a range as \"9000-9010\", and a list as \"7, 8007\"");
        if (!kind_integer.read(reading, has_first && !*rest ? first_digits : item, &first))
            return false;
        last = first;
    } else if (!take_digits(&rest, last_digits) || *rest) {
        return kind_refuse(reading, item, "write a range with both its ends, as \"9000-9010\"");
    } else if (strtol(first_digits, NULL, 10) > UINT16_MAX ||
               strtol(last_digits, NULL, 10) > UINT16_MAX) {
        return kind_refuse(reading, item, "use ports from 1 to 65535");
    } else if (!kind_integer.read(reading, first_digits, &first) ||
               !kind_integer.read(reading, last_digits, &last)) {
        return false;
    }

    if (first > last)
        return kind_refuse(reading, item, "put the lower port first: \"%ld-%ld\"", last, first);
    if (first == 0 && (is_span || !is_alone))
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

const struct kind kind_ports = { .read = kind_read_joined,
                                 .read_list = read_port_list,
                                 .write = write_ports,
                                 .has_number_items = true };
