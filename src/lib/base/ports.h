/* A set of port numbers, held as ranges. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct port_range {
    uint16_t first;
    uint16_t last;
};

/* Once normalised, the ranges are in order, and no two overlap or touch. */
struct ports {
    struct port_range *ranges;
    size_t count;
};

void ports_normalise(struct ports *);

/* The range that holds the port, or NULL. */
const struct port_range *ports_find(const struct ports *, uint16_t port);

/* The lowest port that both sets have, or 0. */
uint16_t ports_first_shared(const struct ports *, const struct ports *);

size_t ports_size(const struct ports *);

/* The set is port 0 alone, which asks the kernel for any free port. */
static inline bool ports_are_any(const struct ports *ports)
{
    return ports->ranges[0].last == 0;
}

/* As in 7,9000-9010. A list that is too long ends in three dots. */
enum { PORTS_TEXT_SIZE = 40 };
const char *ports_format(char text[static PORTS_TEXT_SIZE], const struct ports *);

/* Valid until the end of the enclosing block. */
#define PORTS_TEXT(ports) ports_format((char[PORTS_TEXT_SIZE]){ 0 }, ports)

enum { PORT_DIGITS_SIZE = 64 };

/* The parts of "7" or "9000-9010", as people type or paste them. */
struct port_range_text {
    char first[PORT_DIGITS_SIZE]; /* empty if the text does not start with digits */
    char last[PORT_DIGITS_SIZE];
    bool is_span;
    const char *rest; /* what was not understood */
};

struct port_range_text port_range_split(const char *text);
