#include "lib/base/ports.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static int compare_ranges(const void *a, const void *b)
{
    return ((const struct port_range *)a)->first - ((const struct port_range *)b)->first;
}

void ports_normalise(struct ports *ports)
{
    qsort(ports->ranges, ports->count, sizeof *ports->ranges, compare_ranges);
    struct port_range *kept = ports->ranges;
    for (size_t i = 1; i < ports->count; i++) {
        const struct port_range next = ports->ranges[i];
        if (next.first > kept->last + 1)
            *++kept = next;
        else
            kept->last = MAX(kept->last, next.last);
    }
    ports->count = (size_t)(kept - ports->ranges) + 1;
}

static int compare_port_to_range(const void *key, const void *element)
{
    uint16_t port = *(const uint16_t *)key;
    const struct port_range *range = element;
    return port < range->first ? -1 : port > range->last;
}

const struct port_range *ports_find(const struct ports *ports, uint16_t port)
{
    return bsearch(&port, ports->ranges, ports->count, sizeof *ports->ranges,
                   compare_port_to_range);
}

uint16_t ports_first_shared(const struct ports *a, const struct ports *b)
{
    for (size_t i = 0, j = 0; i < a->count && j < b->count;) {
        if (a->ranges[i].last < b->ranges[j].first)
            i++;
        else if (b->ranges[j].last < a->ranges[i].first)
            j++;
        else
            return MAX(a->ranges[i].first, b->ranges[j].first);
    }
    return 0;
}

size_t ports_size(const struct ports *ports)
{
    size_t size = 0;
    for (size_t i = 0; i < ports->count; i++)
        size += ports->ranges[i].last - ports->ranges[i].first + 1U;
    return size;
}

const char *ports_format(char text[static PORTS_TEXT_SIZE], const struct ports *ports)
{
    size_t length = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const struct port_range *range = &ports->ranges[i];
        if (length + sizeof ",65535-65535,..." > PORTS_TEXT_SIZE) {
            snprintf(text + length, PORTS_TEXT_SIZE - length, ",...");
            break;
        }
        length += (size_t)snprintf(text + length, PORTS_TEXT_SIZE - length, "%s%hu", i ? "," : "",
                                   range->first);
        if (range->last != range->first)
            length +=
                (size_t)snprintf(text + length, PORTS_TEXT_SIZE - length, "-%hu", range->last);
    }
    return text;
}

/* With the Unicode spaces and dashes that come with text pasted from a document or a web page. */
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
static bool take_digits(const char **text, char digits[static PORT_DIGITS_SIZE])
{
    while (skip_one_of(text, spaces))
        continue;
    size_t length = strspn(*text, "0123456789");
    snprintf(digits, PORT_DIGITS_SIZE, "%.*s", (int)length, *text);
    *text += length;
    while (skip_one_of(text, spaces))
        continue;
    return length > 0;
}

struct port_range_text port_range_split(const char *text)
{
    struct port_range_text parts = { .rest = text };
    parts.is_span = take_digits(&parts.rest, parts.first) && skip_one_of(&parts.rest, dashes);
    if (parts.is_span)
        take_digits(&parts.rest, parts.last);
    return parts;
}
